"""Turns a user's file into the table [X y], with a report of what became of each column and row.

A reader for each format gives a `Sheet`. `columns` picks from it, `cells` turns its text into
numbers, `draft` keeps them on disk, and `assemble` makes the table. Readers get an open file and
never a path, so nothing in an upload can name another file.
"""

from optsweep_core.datasets.readers.reading import Table, read_table

__all__ = ["Table", "read_table"]
