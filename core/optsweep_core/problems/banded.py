"""Least squares in coordinates that make its Hessian tridiagonal, where a pass costs O(d)."""

__lazy_modules__ = ["optsweep_core.kernels.passes"]

import numpy as np

from optsweep_core.datasets.quadratic import Quadratic
from optsweep_core.kernels.passes import band_pass, band_passes
from optsweep_core.linalg.arrays import Array
from optsweep_core.problems.base import Evaluation, HessianProduct, Objective


class BandedProblem(Objective):
    """Only for optimizers that no rotation of the weights can affect."""

    stacks = True

    def __init__(self, quadratic: Quadratic, n_samples: int) -> None:
        assert quadratic.band is not None
        self._quadratic, self.n_samples = quadratic, n_samples
        self._band = quadratic.band.diagonal, quadratic.band.above, quadratic.band.optimum
        self.start = np.zeros(len(quadratic.optimum))

    def evaluate(self, weights: Array) -> Evaluation:
        gradient = np.zeros_like(weights)
        excess = (band_pass if weights.ndim == 1 else band_passes)(*self._band, weights, gradient)
        return self._quadratic.optimal_loss + excess, gradient

    def hessian_at(self, weights: Array, chosen: None = None, size: int = 1) -> HessianProduct:
        """The Hessian times a vector is the gradient there, if the optimum is moved to zero."""
        diagonal, above, optimum = self._band

        def product(vector: Array) -> Array:
            band_pass(
                diagonal, above, np.zeros_like(optimum), vector, image := np.zeros(len(vector))
            )
            return image

        return product

    def as_weights(self, vector: Array) -> Array:
        return self._quadratic.from_band(vector)
