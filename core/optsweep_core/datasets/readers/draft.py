"""Sets the rows aside on disk as they are read, since only the whole file shows which to keep."""

from collections.abc import Iterator

import numpy as np

from optsweep_core.datasets.readers.columns import Choice
from optsweep_core.datasets.readers.sheets import (
    Block,
    Floats,
    Indices,
    Scratch,
    block_rows,
    check_dense,
)
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.service.datasets import LISTED_ROWS, RowReport

# Sums of squares of larger numbers overflow.
LARGEST_VALUE = 1e140


class Draft:
    """Every row of the chosen columns, on disk, with NaN for a gap and a code for a category."""

    def __init__(self, choice: Choice, scratch: Scratch, limits: Limits) -> None:
        self.choice, self.limits = choice, limits
        self.scratch, self.file, self._lines = scratch, scratch(), scratch()
        self.width = len(choice.indices)
        self.n_rows = 0
        self.gaps = np.zeros(self.width, np.int64)
        self.n_left_out = 0
        self.left_out: list[RowReport] = []

    def pass_over(self, block: Block) -> None:
        self.n_left_out += len(block.passed_over)
        listed = block.passed_over[: LISTED_ROWS - len(self.left_out)]
        self.left_out += [RowReport(line=line, reason=reason) for line, reason in listed]

    def append(self, lines: Indices, values: Floats) -> None:
        self.n_rows += len(lines)
        check_dense(self.n_rows, self.width, self.limits)
        if not (values.min() >= -LARGEST_VALUE and values.max() <= LARGEST_VALUE):
            gaps = ~np.isfinite(values)
            values[gaps] = np.nan
            self.gaps += gaps.sum(axis=0)
            for row, position in np.argwhere(np.abs(values) > LARGEST_VALUE)[:1]:
                raise Invalid(
                    f"{self.choice.unit} {lines[row]} has {values[row, position]:g} in "
                    f"{shown(self.choice.names[position])}, too large for a loss to be finite",
                    field="file",
                    fix="Rescale the column, or give that value as `missing`",
                )
        self.file.write(np.ascontiguousarray(values).data)
        self._lines.write(lines.data)

    def blocks(self) -> Iterator[tuple[Indices, Floats]]:
        step = block_rows(self.width)
        self.file.seek(0)
        self._lines.seek(0)
        while len(lines := np.fromfile(self._lines, np.int64, step)):
            yield lines, np.fromfile(self.file, count=step * self.width).reshape(-1, self.width)
