"""Least-norm solutions of least squares, by a rank-revealing QR of equilibrated columns.

Equilibration makes the rank independent of the columns' units. Without it, a polynomial basis
such as NIST's Filip looks singular and loses every digit.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from optsweep_core.data.arrays import Array

# A pivot this far below the first is rounding, and its column depends on the others.
RANK_TOLERANCE = 1e-13


class Inverse(NamedTuple):
    """‖A·w − b‖² written as ‖upper·basisᵀ·w − fitted‖² + residual, with `upper` invertible."""

    upper: Array
    basis: Array | None
    """Orthonormal columns that span A's rows. None stands for the identity."""
    fitted: Array
    residual: float

    def solution(self) -> Array:
        return self.spread(self.divided(self.fitted))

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
    scale = np.abs(matrix).max(axis=0)
    scale[scale == 0] = 1
    balanced = np.divide(matrix, scale, order="F")
    (vectors, scales), upper, order = linalg.qr(
        balanced, overwrite_a=True, mode="raw", pivoting=True, check_finite=False
    )
    turned = linalg.lapack.dormqr("L", "T", vectors[:, : len(scales)], scales, target, 1)[0]
    pivots = np.abs(upper.diagonal())
    rank, width = np.count_nonzero(pivots > RANK_TOLERANCE * pivots[0]), len(scale)
    fitted, residual = turned[:rank], float(turned[rank:] @ turned[rank:])
    upper = np.ascontiguousarray(upper[:rank] * scale[order])
    basis = np.zeros((width, rank))
    if rank in (0, width):
        basis[order[:rank], np.arange(rank)] = 1
        return Inverse(upper[:, :rank], basis, fitted, residual)
    # A second QR finds the rows' span. It keeps small columns accurate if large ones come first.
    falling = np.argsort(-scale[order])
    span, square = linalg.qr(upper[:, falling].T, mode="economic", check_finite=False)
    basis[order[falling]] = span[:, ::-1]
    return Inverse(square.T[::-1, ::-1].copy(), basis, fitted[::-1].copy(), residual)
