"""The optimum and the curvature of least squares, and coordinates in which it is cheap."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from optsweep_core.datasets.design import Design
from optsweep_core.linalg.arrays import Array
from optsweep_core.linalg.inverse import Inverse, invert
from optsweep_core.linalg.lapack import call_lapack
from optsweep_core.linalg.reflections import Reflections

# From this rank on, a tridiagonal form repays its cost.
BANDED_RANK = 64
# That form comes from the Gram matrix, so it errs by rounding × L·‖w‖². These bound the harm:
# the largest L/μ, and the largest L·‖optimum‖² as a multiple of the initial gap.
BANDED_CONDITION = 1e14
BANDED_CANCELLATION = 1e5
# Below this ratio to the largest, the smallest singular value is better found from the inverse.
SMALL_SINGULAR_VALUE = 1e-6


class Curvature(NamedTuple):
    """Of a Hessian: its largest eigenvalue, its smallest that is not zero, and its rank."""

    smoothness: float
    strong_convexity: float
    rank: int | None
    """None on sparse data, where `strong_convexity` is then only the penalty's."""
    size: int

    @property
    def condition_number(self) -> float | None:
        if self.rank is None or self.rank < self.size or not self.strong_convexity:
            return None
        ratio = self.smoothness / self.strong_convexity
        return ratio if math.isfinite(ratio) else None


@dataclass(frozen=True)
class Band:
    """Orthonormal coordinates z in which the loss is its optimum + ‖B(z − optimum)‖².

    B is upper bidiagonal, so an evaluation costs O(d). Coordinates past the rank are idle.
    """

    diagonal: Array
    above: Array
    optimum: Array
    reflections: Reflections


class Quadratic:
    """Mean squared error on a design, plus (l2/2)‖w‖²."""

    def __init__(self, design: Design, l2: float) -> None:
        reduced, penalty = design.reduced, design.penalty(l2)
        self._n, self._rotation, size = reduced.n_samples, reduced.rotation, design.width
        if reduced.triangular and penalty is None:
            fitted, rest = reduced.target[:size], reduced.target[size:]
            self._inverse = Inverse(reduced.columns[:size], None, fitted, float(rest @ rest))
        else:
            ridge = None if penalty is None else penalty * (self._n / 2)
            self._inverse = invert(reduced.columns, reduced.target, ridge)
        inner = self._inverse.divided(self._inverse.fitted)
        self.optimum = self._outward(inner)
        """Of all minimizers, the one of least norm."""
        self.optimal_loss = self._inverse.residual / self._n

        self.band: Band | None = None
        rank = len(inner)
        found = self._tridiagonalize(inner) if rank >= BANDED_RANK else None
        smallest, largest = found or self._extremes_by_svd()
        if l2 and len(reduced.columns) < size - design.intercept:
            smallest, rank = min(smallest, l2), size
        self.curvature = Curvature(largest, smallest, rank, size)

    def hessian_solution(self, gradient: Array) -> Array:
        """Hessian⁺·gradient."""
        if self._rotation is None:
            return self._inverse.normal_solution(gradient) * (self._n / 2)
        inner = self._inverse.normal_solution(self._rotation.times(gradient, transposed=True))
        return self._rotation.times(inner) * (self._n / 2)

    def from_band(self, vector: Array) -> Array:
        """A vector of the band's coordinates in those of the weights."""
        assert self.band is not None
        return self._outward(_reflect(self.band.reflections, vector[: len(self.band.diagonal)]))

    def _outward(self, inner: Array) -> Array:
        vector = self._inverse.spread(inner)
        return vector if self._rotation is None else self._rotation.times(vector)

    def _extremes_by_svd(self) -> tuple[float, float]:
        upper = self._inverse.upper
        if not len(upper):
            return 0.0, 0.0
        if not np.isfinite(upper).all():
            return math.nan, math.inf
        values = np.linalg.svd(upper, compute_uv=False)
        smallest, largest = values[-1], values[0]
        if smallest < SMALL_SINGULAR_VALUE * largest:
            inverse = np.linalg.inv(upper)
            smallest = 1 / np.linalg.norm(inverse, 2) if np.isfinite(inverse).all() else 0.0
        return float(2 / self._n * smallest * smallest), float(2 / self._n * largest * largest)

    def _tridiagonalize(self, optimum: Array) -> tuple[float, float] | None:
        """Find μ and L, and the band, unless squaring the factor would cost too many digits."""
        upper, fitted, rank = self._inverse.upper, self._inverse.fitted, len(optimum)
        # In reverse order the factor is lower triangular, and squares in a third of the work.
        packed = np.multiply(upper[::-1, ::-1], 1 / math.sqrt(self._n), order="F")
        call_lapack("dlauum", "L", rank, packed, rank)
        if not np.isfinite(packed.trace()):
            return None
        main, beside, scales = np.empty(rank), np.empty(rank - 1), np.empty(rank - 1)
        work = np.empty(32 * rank)
        call_lapack("dsytrd", "L", rank, packed, rank, main, beside, scales, work, len(work))
        reflections = Reflections(np.asfortranarray(packed[1:, :-1]), scales)
        # Scaled to one, since the tridiagonal routines square their input.
        unit = main.max() or 1.0
        main, beside = main / unit, beside / unit
        try:
            top = linalg.eigvalsh_tridiagonal(main, beside, "i", (rank - 1, rank - 1))[0]
            (bottom,), flattest = linalg.eigh_tridiagonal(main, beside, False, "i", (0, 0))
        except linalg.LinAlgError:  # bisection cannot part eigenvalues that are equal to rounding
            return None
        if not bottom * BANDED_CONDITION > top:
            return None
        if top * unit * (optimum @ optimum) <= BANDED_CANCELLATION * (fitted @ fitted) / self._n:
            pivots, multipliers, _ = lapack.dpttrf(main, beside)
            diagonal = np.sqrt(pivots * unit)
            centre = _reflect(reflections, optimum, transposed=True)
            self.band = Band(diagonal, diagonal[:-1] * multipliers, centre, reflections)
        # The Rayleigh quotient on the factor restores the digits that μ lost.
        image = upper @ _reflect(reflections, flattest[:, 0])
        return float(2 * (image @ image) / self._n), float(2 * top * unit)


def _reflect(reflections: Reflections, vector: Array, *, transposed: bool = False) -> Array:
    """From the band's coordinates, or else to them. They reverse the factor's order."""
    vector = vector[::-1].copy() if transposed else vector.copy()
    vector[1:] = reflections.times(vector[1:], transposed=transposed)
    return vector if transposed else vector[::-1].copy()
