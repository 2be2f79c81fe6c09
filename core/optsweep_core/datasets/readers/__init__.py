"""Turns a user's file into the table [X y], with a report of what became of each column and row.

`formats` hands the file to a library, and gives a `Sheet`. `columns` picks from it, `draft` turns
its cells into numbers, and `assemble` makes the table. Readers get an open file and never a path,
so nothing in an upload can name another file.
"""

from optsweep_core.datasets.readers.preview import preview
from optsweep_core.datasets.readers.table import Table, read_table

__all__ = ["Table", "preview", "read_table"]
