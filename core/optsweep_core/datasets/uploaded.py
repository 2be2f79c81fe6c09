"""An uploaded data set, as a source of rows."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from optsweep_core.datasets.design import RawRows, ReducedRows
from optsweep_core.linalg.arrays import Array, block_rows, blocks
from optsweep_core.linalg.triangle import triangle


@dataclass(frozen=True)
class StoredTable:
    """The numbers [X y] of a data set. Equal digests mean equal numbers."""

    digest: str
    load: Callable[[], Array] = field(compare=False)
    """Gives a fresh copy, which may be overwritten."""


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


class Uploaded:
    """Only the reduced rows are kept. The table is loaded again when its rows are needed."""

    def __init__(self, table: StoredTable) -> None:
        self._table = table
        self.reduced = reduce_table(table.load())

    def raw_rows(self, encode: Callable[[Array], Array] | None) -> RawRows:
        """`encode` turns the stored target column into the model's targets."""
        table = self._table.load()
        target = table[:, -1]
        if encode is not None:
            target[:] = encode(target)
        parts = blocks(len(table), block_rows(table.shape[1]))
        return RawRows(((part, table[part, :-1], target[part]) for part in parts), table)
