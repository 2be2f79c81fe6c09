"""The rank and the curvature of an uploaded table, for its report."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, eigvalsh, lapack
from scipy.sparse import csr_array

from optsweep_core.datasets.design import Design
from optsweep_core.datasets.quadratic import Curvature, Quadratic
from optsweep_core.datasets.sparse import Matrix, largest_eigenvalue, with_ones
from optsweep_core.datasets.uploaded import reduce_table
from optsweep_core.linalg.arrays import Array, block_rows, blocks
from optsweep_core.linalg.inverse import column_scales, revealed_rank
from optsweep_core.linalg.triangle import triangle


class Measured(NamedTuple):
    """Of the Hessian of least squares on the raw columns with an intercept, (2/n)[X 1]ᵀ[X 1]."""

    rank: int | None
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
            design = Design(reduce_table(table), intercept=True, standardize=False)
            curvature = Quadratic(design, 0.0).curvature
    smoothness = curvature.smoothness if math.isfinite(curvature.smoothness) else None
    return Measured(curvature.rank, curvature.condition_number, smoothness)


def measure_sparse(table: Matrix) -> Measured:
    """Only L can be had without a factorization. Columns of zeros do not change it."""
    x = table[:, :-1]
    used, columns = np.unique(x.indices, return_inverse=True)
    narrow = csr_array((x.data, columns, x.indptr), shape=(x.shape[0], len(used)))
    return Measured(None, None, largest_eigenvalue(with_ones(narrow)))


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
