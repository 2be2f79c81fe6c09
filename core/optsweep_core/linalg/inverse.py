"""Least-norm solutions of least squares, by a rank-revealing QR of equilibrated columns.

Equilibration makes the rank independent of the columns' units. Without it, a polynomial basis
such as NIST's Filip looks singular and loses every digit.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from optsweep_core.linalg.arrays import Array

# A pivot this far below the first is rounding, and its column depends on the others.
RANK_TOLERANCE = 1e-13
PLAINLY_INDEPENDENT = 1e-9


class Inverse(NamedTuple):
    """‖A·w − b‖² written as ‖upper·basisᵀ·w − fitted‖² + residual, with `upper` invertible."""

    upper: Array
    basis: Array | None
    """Orthonormal columns that span A's rows. None stands for the identity."""
    fitted: Array
    residual: float

    def normal_solution(self, vector: Array) -> Array:
        """(AᵀA)⁺·vector."""
        inner = vector if self.basis is None else vector @ self.basis
        return self.spread(self.divided(self.divided(inner, transposed=True)))

    def spread(self, inner: Array) -> Array:
        return inner if self.basis is None else self.basis @ inner

    def divided(self, values: Array, *, transposed: bool = False) -> Array:
        if not len(values):
            return values
        # LAPACK reads a C-ordered upper triangle as a lower one, with no copy.
        quotient: Array = linalg.lapack.dtrtrs(self.upper.T, values, 1, int(not transposed))[0]
        return quotient


def invert(matrix: Array, target: Array, ridge: Array | None = None) -> Inverse:
    """Factorize ‖matrix·w − target‖² + Σ ridge·w², where a ridge is one value and then zeros."""
    if ridge is None:
        return _invert(matrix, target)
    height, shrunk = len(matrix), int(np.count_nonzero(ridge))
    if height >= shrunk:
        stacked = np.vstack([matrix, np.diag(np.sqrt(ridge))])
        return _invert(stacked, np.concatenate([target, np.zeros(len(ridge))]))
    # A wide problem is solved in the span of its rows, outside which the ridge holds w at zero.
    span = linalg.qr(matrix[:, :shrunk].T, mode="economic", check_finite=False)[0]
    span = linalg.block_diag(span, np.eye(len(ridge) - shrunk))
    inner = invert(matrix @ span, target, ridge[shrunk - height :])
    return inner._replace(basis=span @ inner.basis)


def _invert(matrix: Array, target: Array) -> Inverse:
    scale = column_scales(matrix)
    if len(matrix) < len(scale):
        # Pivoting is slow, and a wide matrix whose rows are plainly independent needs none.
        plain = _in_row_span(matrix, np.arange(len(scale)), scale, target, 0.0)
        if linalg.lapack.dtrcon(plain.upper.T, uplo="L")[0] > PLAINLY_INDEPENDENT:
            return plain
        del plain
    balanced = np.divide(matrix, scale, order="F")
    (vectors, scales), upper, order = linalg.qr(
        balanced, overwrite_a=True, mode="raw", pivoting=True, check_finite=False
    )
    turned = linalg.lapack.dormqr("L", "T", vectors[:, : len(scales)], scales, target, 1)[0]
    rank, width = revealed_rank(upper), len(scale)
    fitted, residual = turned[:rank], float(turned[rank:] @ turned[rank:])
    upper = np.multiply(upper[:rank], scale[order], order="C")
    if 0 < rank < width:
        return _in_row_span(upper, order, scale[order], fitted, residual)
    basis = np.zeros((width, rank))
    basis[order[:rank], np.arange(rank)] = 1
    return Inverse(upper[:, :rank], basis, fitted, residual)


def column_scales(matrix: Array) -> Array:
    scale: Array = np.maximum(matrix.max(axis=0), -matrix.min(axis=0))
    # A column of denormals counts as zero, since its weight would overflow.
    scale[scale < np.finfo(np.float64).tiny] = 1
    return scale


def revealed_rank(pivoted: Array) -> int:
    """From the R of a pivoted QR."""
    pivots = np.abs(pivoted.diagonal())
    return int(np.count_nonzero(pivots > RANK_TOLERANCE * pivots[0]))


def _in_row_span(
    rows: Array, order: Array, scale: Array, fitted: Array, residual: float
) -> Inverse:
    """For independent rows, whose columns are the weights in `order`."""
    # QR keeps small columns accurate if the large ones come first.
    falling = np.argsort(-scale)
    span, square = linalg.qr(
        rows.take(falling, axis=1).T, overwrite_a=True, mode="economic", check_finite=False
    )
    basis = np.empty(span.shape)
    basis[order[falling]] = span[:, ::-1]
    return Inverse(square.T[::-1, ::-1].copy(), basis, fitted[::-1].copy(), residual)
