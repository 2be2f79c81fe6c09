"""Turns what was read from a file into the table [X y], and reports on each column and row.

`columns` picks from a `Sheet`, `draft` turns its cells into numbers, and `assemble` joins them.
"""

from optsweep_core.datasets.tables.preview import preview
from optsweep_core.datasets.tables.table import Table, read_table

__all__ = ["Table", "preview", "read_table"]
