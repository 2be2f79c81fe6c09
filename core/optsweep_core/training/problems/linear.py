"""Least squares and logistic regression.

The reduced engine is this same problem on the few rows of the data's triangular factor, with the
true n as its divisor.
"""

from collections.abc import Iterator

import numpy as np

from optsweep_core.data.arrays import Array, Checkpoint
from optsweep_core.data.design import Rows
from optsweep_core.data.inverse import Inverse, invert
from optsweep_core.data.quadratic import Quadratic
from optsweep_core.training.devices import HOST, Device, Vector
from optsweep_core.training.problems.base import Evaluation, Problem, RowProblem
from optsweep_core.training.problems.passes import band_pass, full_pass

# The largest second derivative of a row's loss in its score.
LOGISTIC_BEND, SQUARED_BEND = 0.25, 2.0


class Linear(RowProblem):
    """Logistic targets are 0 or 1."""

    def __init__(
        self,
        device: Device,
        rows: Rows,
        start: Array,
        penalty: Array | None,
        n_samples: int,
        *,
        logistic: bool = False,
    ) -> None:
        super().__init__(device, rows, start, penalty, n_samples)
        self.logistic, self.quadratic = logistic, not logistic

    def _mean(self, x: Vector, y: Vector, weights: Vector, share: float) -> Evaluation:
        if self.device is HOST:
            gradient = np.zeros(len(weights), weights.dtype)
            return full_pass(x, y, weights, gradient, share, self.logistic), gradient
        torch, scores = self.device.xp, x @ weights
        if not self.logistic:
            scores -= y
            return scores.dot(scores) * share, (scores @ x).mul_(2 * share)
        against = 1 - 2 * y
        scores *= against
        loss = torch.nn.functional.logsigmoid(-scores).sum() * -share
        return loss, (scores.sigmoid_().mul_(against) @ x).mul_(share)

    def row_smoothness(self) -> float:
        einsum = self.device.xp.einsum
        largest = max(
            float(einsum("ij,ij->i", self.x[part], self.x[part]).max()) for part in self._blocks()
        )
        return (
            largest * (LOGISTIC_BEND if self.logistic else SQUARED_BEND) + self._largest_penalty()
        )

    def hessian(self, weights: Array, checkpoint: Checkpoint) -> Inverse:
        """The Hessian's factor, taken from the rows without ever squaring them."""
        xp, point = self.device.xp, self.device.put(weights)

        def weighted() -> Iterator[Vector]:
            for part in self._blocks():
                checkpoint()
                x = self.x[part]
                if self.logistic:
                    half = xp.exp(abs(x @ point) / -2)
                    yield x * (half / (1 + half * half))[:, None]
                else:
                    yield xp.asarray(x, copy=True)

        upper = self.device.triangle(weighted(), *self.x.shape)
        upper *= np.sqrt((1.0 if self.logistic else SQUARED_BEND) / self.n_samples)
        ridge = None if self.penalty is None else self.device.get(self.penalty).astype(np.float64)
        return invert(upper, np.zeros(len(upper)), ridge)


class Banded(Problem):
    """Least squares in its band's coordinates, for optimizers that no rotation can affect."""

    def __init__(self, quadratic: Quadratic, n_samples: int) -> None:
        assert quadratic.band is not None
        self._quadratic, self.n_samples = quadratic, n_samples
        self._band = quadratic.band.diagonal, quadratic.band.above, quadratic.band.optimum
        self.start = np.zeros(len(quadratic.optimum))

    def evaluate(self, weights: Vector) -> Evaluation:
        gradient = np.zeros(len(weights))
        return self._quadratic.optimal_loss + band_pass(*self._band, weights, gradient), gradient

    def as_weights(self, vector: Array) -> Array:
        return self._quadratic.from_band(vector)
