"""Dense tables as sources of rows: an upload, and a part of any data that has been split."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from optsweep_core.datasets.design import RawRows, ReducedRows
from optsweep_core.datasets.labels import class_numbers
from optsweep_core.datasets.synthetic import Targets
from optsweep_core.linalg.arrays import Array, block_rows, blocks
from optsweep_core.linalg.triangle import triangle


@dataclass(frozen=True)
class StoredTable:
    """The numbers [X y] of a data set. Equal digests mean equal numbers."""

    digest: str
    load: Callable[[], Any] = field(compare=False)
    """Gives a fresh copy, which may be overwritten: an array, or a `scipy.sparse.csr_array`."""


def reduce_table(table: Array) -> ReducedRows:
    """The table [X y] is only read."""
    n, width = table.shape
    # Taken about the first row, a large offset costs a column none of its digits.
    origin = np.array(table[0], np.float64)

    def shifted(part: slice) -> Array:
        block = np.ones((part.stop - part.start, width + 1), order="F")
        np.subtract(table[part], origin, out=block[:, 1:])
        return block

    upper = triangle(map(shifted, blocks(n, block_rows(width))), n, width + 1)
    ones = upper[:, 0].copy()
    upper[:, 1:] += np.outer(ones, origin)
    return ReducedRows(n, upper[:, 1:-1], upper[:, -1].copy(), ones)


def _raw_rows(table: Array, spare: Array | None) -> RawRows:
    parts = blocks(len(table), block_rows(table.shape[1]))
    return RawRows(((part, table[part, :-1], table[part, -1]) for part in parts), spare)


class Uploaded:
    """Only the reduced rows are kept. The table is loaded again when its rows are needed."""

    def __init__(self, stored: StoredTable, table: Array) -> None:
        self._stored, self.reduced = stored, reduce_table(table)
        self.n_classes = len(np.unique(table[:, -1]))

    def raw_rows(self, targets: Targets) -> RawRows:
        table = self._stored.load()
        if targets.classes:
            table[:, -1] = class_numbers(table[:, -1])
        return _raw_rows(table, table)


class Subset:
    """Some rows of a source, whose last column already holds the model's targets."""

    def __init__(self, table: Array, n_classes: int) -> None:
        self._table, self.n_classes = table, n_classes

    @cached_property
    def reduced(self) -> ReducedRows:
        return reduce_table(self._table)

    def raw_rows(self, targets: Targets) -> RawRows:
        return _raw_rows(self._table, None)
