"""The triangular factor of uploaded rows, taken a block at a time, and what it measures."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, eigvalsh, lapack

from optsweep_core.data import native
from optsweep_core.data.arrays import Array, Checkpoint, block_rows, blocks, carry_on
from optsweep_core.data.design import Design, Factor, RawRows
from optsweep_core.data.inverse import column_scales, revealed_rank
from optsweep_core.data.quadratic import Curvature, Quadratic


def triangle(parts: Iterable[Array], height: int, width: int) -> Array:
    """A matrix of at most `width` rows whose Gram matrix is that of the stacked parts.

    It comes from Householder QR, since forming the Gram matrix would lose half the digits.
    The parts are overwritten.
    """
    if height <= width:
        return np.vstack(list(parts), dtype=np.float64)
    upper = np.zeros((width, width), order="F")
    panel = min(width, 4 if width < 64 else 32)
    scratch = np.empty((2, panel * width))
    for part in parts:
        block, rows = np.asfortranarray(part, np.float64), len(part)
        native.lapack(
            "dtpqrt",
            rows,
            width,
            0,
            panel,
            upper,
            width,
            block,
            rows,
            scratch[0],
            panel,
            scratch[1],
        )
    return upper


def factor_of(table: Array, checkpoint: Checkpoint = carry_on) -> Factor:
    """The factor of a table [X y], which is only read."""
    n, width = table.shape
    # Taken about the first row, a large offset costs a column none of its digits.
    origin = np.array(table[0], np.float64)

    def shifted(part: slice) -> Array:
        block = np.ones((part.stop - part.start, width + 1), order="F")
        np.subtract(table[part], origin, out=block[:, 1:])
        return block

    upper = triangle(map(shifted, blocks(n, block_rows(width), checkpoint)), n, width + 1)
    ones = upper[:, 0].copy()
    upper[:, 1:] += np.outer(ones, origin)
    return Factor(n, upper[:, 1:-1], upper[:, -1].copy(), ones)


class Uploaded:
    """A data set. `load` gives a fresh table [X y] each time, so only the factor is kept."""

    def __init__(self, load: Callable[[], Array], checkpoint: Checkpoint) -> None:
        self._load = load
        self.factor = factor_of(load(), checkpoint)

    def raw_rows(self, model: str, checkpoint: Checkpoint) -> RawRows:
        table = self._load()
        target = table[:, -1]
        if model == "logistic":
            target[:] = target == target.max()
        parts = blocks(len(table), block_rows(table.shape[1]), checkpoint)
        return RawRows(((part, table[part, :-1], target[part]) for part in parts), table)


class Measured(NamedTuple):
    """Of the Hessian of least squares on the raw columns with an intercept, (2/n)[X 1]ᵀ[X 1]."""

    rank: int
    """At most the number of features plus one."""
    condition_number: float | None
    """None if the Hessian is singular."""
    smoothness: float | None
    """None if it overflows."""


def measure(table: Array) -> Measured:
    """What a default run on the table [X y] would report. No copy of the table is made."""
    with np.errstate(all="ignore"):
        if len(table) < table.shape[1]:
            curvature = _wide_curvature(table)
        else:
            design = Design(factor_of(table), intercept=True, standardize=False)
            curvature = Quadratic(design, 0.0).curvature
    smoothness = curvature.smoothness if math.isfinite(curvature.smoothness) else None
    return Measured(curvature.rank, curvature.condition_number, smoothness)


def _wide_curvature(table: Array) -> Curvature:
    """A wide table is its own factor, so it is measured on its short side, by blocks of columns."""
    n, d = len(table), table.shape[1] - 1
    gram = np.ones((n, n), order="F")

    def balanced() -> Iterator[Array]:
        yield np.ones((1, n))
        for part in blocks(d, block_rows(n)):
            block = np.array(table[:, part])
            blas.dsyrk(1.0, block.T, 1.0, gram, trans=1, overwrite_c=True)
            block /= column_scales(block)
            yield block.T

    upper = triangle(balanced(), d + 1, n)
    rank = revealed_rank(lapack.dgeqp3(upper, 64 * (n + 1), overwrite_a=True)[0])
    largest = math.inf
    if np.isfinite(gram.trace()):
        largest = eigvalsh(gram, lower=False, overwrite_a=True, subset_by_index=(n - 1, n - 1))[0]
    return Curvature(float(2 / n * largest), math.nan, rank, d + 1)
