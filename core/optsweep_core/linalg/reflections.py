"""Orthogonal matrices kept as Householder reflections, which cost O(d²) to draw or to apply."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from optsweep_core.linalg.arrays import Array, blocks

# Up to this size, calls cost more than arithmetic.
SMALL = 64
PANEL = 64


class Reflections:
    """A matrix Q, in the form that LAPACK's QR leaves it."""

    def __init__(self, vectors: Array, scales: Array) -> None:
        self._form = vectors, scales

    @classmethod
    def uniform(cls, size: int, generator: np.random.Generator) -> "Reflections":
        """The Q of a Gaussian matrix. A large one is drawn with no factorization (Stewart)."""
        if size <= SMALL:
            return cls(*lapack.dgeqrf(generator.standard_normal((size, size)).T)[:2])
        vectors, scales = np.zeros((size, size), order="F"), np.zeros(size)
        for j in range(size - 1):
            column = generator.standard_normal(size - j)
            _, vectors[j + 1 :, j], scales[j] = lapack.dlarfg(size - j, column[0], column[1:])
        return cls(vectors, scales)

    def times(self, vector: Array, *, transposed: bool = False) -> Array:
        """Q·vector, or Qᵀ·vector."""
        product: Array = lapack.dormqr("L", "T" if transposed else "N", *self._form, vector, 1)[0]
        return product

    def times_rows(self, rows: Array, *, triangular: bool) -> Array:
        """Q times each row, in C order. `triangular` rows begin with an upper triangle of them."""
        size = rows.shape[1]
        if not triangular or size <= SMALL:
            workspace = PANEL * (len(rows) + PANEL + 1)
            return np.asarray(lapack.dormqr("L", "N", *self._form, rows.T, workspace)[0].T)
        product = np.zeros(rows.shape)
        # Each block of rows leaves out the columns before it, which are zero.
        for part in blocks(size, 4 * PANEL):
            np.matmul(rows[part, part.start :], self._matrix.T[part.start :], out=product[part])
        return product

    @cached_property
    def _matrix(self) -> Array:
        return np.asarray(lapack.dorgqr(*self._form, PANEL * len(self._form[1]))[0])
