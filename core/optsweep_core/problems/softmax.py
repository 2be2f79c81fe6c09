"""Linear scores for several classes, under cross-entropy."""

__lazy_modules__ = ["optsweep_core.kernels.sparse_products"]

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from optsweep_core.datasets.design import Rows
from optsweep_core.devices.base import Device, Number, Vector
from optsweep_core.kernels.sparse_products import rows_times, transposed_rows_times
from optsweep_core.linalg.arrays import Array, blocks
from optsweep_core.linalg.inverse import Inverse, invert
from optsweep_core.problems.base import Evaluation
from optsweep_core.problems.linear import LinearProblem


def softmax(xp: Any, scores: Vector) -> tuple[Vector, Vector]:
    """Each row's probabilities, and the log of its sum. Each row's scores lose their largest."""
    scores -= xp.amax(scores, 1)[:, None]
    odds = xp.exp(scores)
    totals = odds.sum(1)
    odds /= totals[:, None]
    return odds, xp.log(totals)


class CrossEntropy:
    """A `RowLoss` with a row of scores, whose targets are class numbers."""

    largest_curvature = 0.5
    quadratic = False
    kernel: Any = "log loss"

    def loss_and_slopes(self, xp: Any, scores: Vector, targets: Vector) -> tuple[Number, Vector]:
        slopes, log_totals = softmax(xp, scores)
        own = xp.arange(len(targets), device=scores.device), xp.asarray(targets, dtype=xp.int64)
        slopes[own] -= 1
        return (log_totals - scores[own]).sum(), slopes

    def curvatures(self, xp: Any, scores: Vector, targets: Vector) -> Vector:
        """The diagonal of each row's Hessian."""
        probabilities, _ = softmax(xp, scores)
        return probabilities * (1 - probabilities)


class SoftmaxProblem(LinearProblem):
    """The weights are a row for each column of the data, with a number for each class."""

    def __init__(
        self, device: Device, rows: Rows, start: Array, penalty: Array | None, n_classes: int
    ) -> None:
        penalty = None if penalty is None else penalty.repeat(n_classes)
        super().__init__(CrossEntropy(), device, rows, start, penalty, len(rows.y))
        self.outputs = n_classes

    def evaluate_rows(self, x: Vector, y: Vector, weights: Vector, share: float) -> Evaluation:
        loss, slopes = self._loss.loss_and_slopes(self.device.xp, self.scores(x, weights), y)
        slopes *= share
        return self.device.widened(loss) * share, self._summed(x, slopes)

    def scores(self, x: Vector, weights: Vector) -> Vector:
        matrix = weights.reshape(-1, self.outputs)
        return rows_times(x, matrix) if self.is_sparse else x @ matrix

    def _summed(self, x: Vector, slopes: Vector) -> Vector:
        """The gradient in the weights, from each row's in its scores."""
        return (transposed_rows_times(x, slopes) if self.is_sparse else x.T @ slopes).reshape(-1)

    def accuracy(self, weights: Vector) -> float:
        return float((self.scores(self.x, weights).argmax(1) == self.y).sum()) / len(self.y)

    def local_hessian(self, weights: Array) -> tuple[Callable[[Array], Array], Array]:
        probabilities, _ = softmax(np, self.scores(self.x, weights))

        def times(vector: Array) -> Array:
            moved = probabilities * self.scores(self.x, vector)
            moved -= probabilities * moved.sum(1)[:, None]
            return np.asarray(self._summed(self.x, moved / self.n_samples))

        diagonal = self._squares_times(probabilities * (1 - probabilities) / self.n_samples)
        return times, diagonal.reshape(-1)

    def hessian(self, weights: Array) -> Inverse:
        """A row's Hessian in its scores is AᵀA, for A = diag(√p)(I − 1pᵀ)."""
        xp, point, classes = self.device.xp, self.device.put(weights), self.outputs
        identity = self.device.put(np.eye(classes, dtype=weights.dtype))

        def weighted_rows() -> Iterator[Vector]:
            for part in blocks(self.n_samples, max(1024 // classes, 1)):
                x = self.x[part]
                p, _ = softmax(xp, self.scores(x, point))
                roots = xp.sqrt(p)[:, :, None] * (identity - p[:, None, :])
                yield (x[:, None, :, None] * roots[:, :, None, :]).reshape(-1, len(weights))

        upper = self.device.triangle(weighted_rows(), self.n_samples * classes, len(weights))
        upper *= np.sqrt(1 / self.n_samples)
        ridge = None if self.penalty is None else self.device.get(self.penalty).astype(np.float64)
        return invert(upper, np.zeros(len(upper)), ridge)
