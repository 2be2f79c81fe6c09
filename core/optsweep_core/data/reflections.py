"""Orthogonal matrices kept as Householder reflections, which cost O(d²) to draw or to apply."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from optsweep_core.data.arrays import Array


class Reflections(NamedTuple):
    """A matrix Q, in the form that LAPACK's QR leaves it."""

    vectors: Array
    scales: Array

    @classmethod
    def uniform(cls, size: int, generator: np.random.Generator) -> "Reflections":
        """Distributed as the Q of a Gaussian matrix, with no need to factorize one (Stewart)."""
        vectors, scales = np.zeros((size, size), order="F"), np.zeros(size)
        for j in range(size - 1):
            column = generator.standard_normal(size - j)
            _, vectors[j + 1 :, j], scales[j] = lapack.dlarfg(size - j, column[0], column[1:])
        return cls(vectors, scales)

    def times(self, vector: Array, *, transposed: bool = False) -> Array:
        """Q·vector, or Qᵀ·vector."""
        product: Array = lapack.dormqr("L", "T" if transposed else "N", *self, vector, 1)[0]
        return product

    def times_rows(self, rows: Array) -> Array:
        """Q times each row, in C order."""
        workspace = 64 * (len(rows) + 65)
        product: Array = lapack.dormqr("L", "N", *self, rows.T, workspace)[0]
        return product.T
