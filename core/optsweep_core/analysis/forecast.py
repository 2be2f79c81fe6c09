"""What a synthetic problem will measure, estimated without drawing it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from optsweep_core.datasets.synthetic import WEIGHT_RANGE, eigenvalues

# Eigenvalues at each end of a long spectrum that are kept whole. Those between are thinned.
ENDS = 64
OFFSETS = np.geomspace(1e-4, 1, 32, endpoint=False)[:, None]


@dataclass(frozen=True)
class Forecast:
    n_features: int
    n_samples: int
    condition_number: float
    largest_eigenvalue: float | None
    spectrum: str
    rotate: bool
    noise: float
    standardize: bool
    intercept: bool | None
    l2: float

    @cached_property
    def variances(self) -> np.ndarray:
        return eigenvalues(
            self.n_features, self.condition_number, self.largest_eigenvalue, self.spectrum
        )

    @property
    def initial_loss(self) -> float:
        """The mean of y², for least squares from a zero start."""
        return float(WEIGHT_RANGE**2 / 3 * self.variances.sum() + self.noise**2)

    @cached_property
    def inflation(self) -> float:
        """The sample covariance's condition number, over the requested one."""
        low, high = _edges(self.variances, self.n_samples)
        return float(high / low * self.variances[0] / self.variances[-1])

    @cached_property
    def curvature(self) -> tuple[float, float]:
        """L and μ of the least-squares Hessian."""
        variances = self.variances
        if self.standardize:
            # A random rotation gives every column about the mean variance.
            variances = variances / (variances.mean() if self.rotate else variances)
        low, high = _edges(variances, self.n_samples)
        if self.intercept:
            low, high = min(low, 1), max(high, 1)
        return 2 * high + self.l2, 2 * low + self.l2


def _edges(variances: np.ndarray, n: int) -> tuple[float, float]:
    """The smallest eigenvalue of the sample covariance that is not zero, and the largest.

    By the Marchenko–Pastur equation, the edges of the spectrum are the turning points of
    ψ(α) = α(1 + Σ λ/(α − λ) / n) on either side of the λ. The λ at the edge is left out of the sum,
    so that one which stands apart from the rest is not pushed outward by itself.
    """
    d = len(variances)
    stride = max((d - 2 * ENDS) // ENDS, 1)
    kept = np.unique(np.r_[: min(ENDS, d), ENDS : d - ENDS : stride, max(d - ENDS, 0) : d])
    values, counts = variances[kept], np.diff(kept, append=d)

    def psi(alpha: np.ndarray, others: slice) -> np.ndarray:
        pull = (counts[others] * values[others] / (alpha - values[others])).sum(axis=1)
        return np.asarray(alpha[:, 0] * (1 + pull / n))

    high = psi(values[-1] * (1 + OFFSETS * (1 + 2 * math.sqrt(d / n))), slice(None, -1)).min()
    below = psi(values[0] * (1 - OFFSETS), slice(1, None)).max() if n > d else 0.0
    # No spectrum sinks further than a flat one does, and a square matrix reaches about 1/n².
    flat = values[0] * max((1 - math.sqrt(d / n)) ** 2, 1 / n**2)
    return float(max(below, flat)), float(high)
