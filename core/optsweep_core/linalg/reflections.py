"""Orthogonal matrices kept as Householder reflections, which cost O(d²) to draw or to apply."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from optsweep_core.interrupts import stop_if_asked
from optsweep_core.linalg.arrays import Array, blocks

# Up to this size, calls cost more than arithmetic.
SMALL = 64
PANEL, REDRAWN_PANEL = 64, 128


class Reflections:
    """A matrix Q, in the form that LAPACK's QR leaves it."""

    def __init__(self, vectors: Array, scales: Array) -> None:
        self._form = vectors, scales

    @classmethod
    def uniform(cls, size: int, generator: np.random.Generator) -> "Reflections":
        """The Q of a Gaussian matrix. A large one is drawn with no factorization (Stewart)."""
        if size <= SMALL:
            return cls(*lapack.dgeqrf(generator.standard_normal((size, size)).T)[:2])
        return cls.drawn(size, size, generator)

    @classmethod
    def drawn(cls, size: int, count: int, generator: np.random.Generator) -> "Reflections":
        """The first `count` reflections of a large uniform rotation."""
        vectors, scales = np.zeros((size, count), order="F"), np.zeros(count)
        for j in range(min(count, size - 1)):
            column = generator.standard_normal(size - j)
            _, vectors[j + 1 :, j], scales[j] = lapack.dlarfg(size - j, column[0], column[1:])
        return cls(vectors, scales)

    def turn_rows(self, rows: Array) -> None:
        """Multiply each row by Q, in place. The rows are in Fortran order."""
        workspace = PANEL * (len(rows) + PANEL + 1)
        rows[:] = lapack.dormqr("R", "T", *self._form, rows, workspace, overwrite_c=True)[0]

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


class RedrawnRotation:
    """The same uniform rotation, with none of its d² numbers kept, for data far wider than tall.

    It is drawn a panel of reflections at a time, and drawn again from the generator's saved states.
    """

    def __init__(self, generator: np.random.Generator, vector: Array) -> None:
        self._generator, self._states = generator, []
        self.transposed_times = vector.copy()
        """Qᵀ·vector, which the first drawing gives on its way."""
        for part in blocks(len(vector), REDRAWN_PANEL):
            self._states.append((part, generator.bit_generator.state))
            rest = self.transposed_times[part.start :]
            rest[:] = self._draw(part).times(rest, transposed=True)

    def times_rows(self, rows: Array) -> Array:
        turned = np.array(rows, order="F")
        for part, state in reversed(self._states):
            stop_if_asked()
            self._generator.bit_generator.state = state
            self._draw(part).turn_rows(turned[:, part.start :])
        return np.ascontiguousarray(turned)

    def _draw(self, part: slice) -> Reflections:
        size = len(self.transposed_times) - part.start
        return Reflections.drawn(size, part.stop - part.start, self._generator)
