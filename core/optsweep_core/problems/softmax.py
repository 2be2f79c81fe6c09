"""Linear scores for several classes, under cross-entropy."""

__lazy_modules__ = ["optsweep_core.kernels.sparse_products"]

from collections.abc import Iterator
from typing import Any

import numpy as np

from optsweep_core.datasets.design import Rows
from optsweep_core.devices.base import Device, Vector
from optsweep_core.kernels.sparse_products import rows_times, transposed_rows_times
from optsweep_core.linalg.arrays import Array, blocks
from optsweep_core.linalg.inverse import Inverse, invert
from optsweep_core.problems.base import Evaluation, HessianProduct, Objective, TensorInfo
from optsweep_core.problems.linear import LinearProblem


def softmax(xp: Any, scores: Vector) -> tuple[Vector, Vector]:
    """Each row's probabilities, and the log of its sum. Each row's scores lose their largest."""
    scores -= xp.amax(scores, -1)[..., None]
    odds = xp.exp(scores)
    totals = odds.sum(-1)
    odds /= totals[..., None]
    return odds, xp.log(totals)


def through_softmax(probabilities: Vector, moves: Vector) -> Vector:
    """How the probabilities change as the scores move. It is cross-entropy's Hessian, too."""
    changes = probabilities * moves
    changes -= probabilities * changes.sum(1)[:, None]
    return changes


class CrossEntropy:
    """A `RowLoss` with a row of scores, whose targets are class numbers."""

    largest_curvature = 0.5
    quadratic = False
    kernel: Any = "log loss"

    def loss_and_slopes(self, xp: Any, scores: Vector, targets: Vector) -> tuple[Vector, Vector]:
        slopes, log_totals = softmax(xp, scores)
        rows = xp.arange(len(targets), device=scores.device)
        own = ..., rows, xp.asarray(targets, dtype=xp.int64)
        slopes[own] -= 1
        return log_totals - scores[own], slopes

    def curvatures(self, xp: Any, scores: Vector, targets: Vector) -> Vector:
        """The diagonal of each row's Hessian."""
        probabilities, _ = softmax(xp, scores)
        return probabilities * (1 - probabilities)


class SoftmaxProblem(LinearProblem):
    """The weights are a row for each column of the data, with a number for each class."""

    def __init__(
        self,
        device: Device,
        rows: Rows,
        start: Array,
        penalty: Array | None,
        n_classes: int,
        intercept: bool,
    ) -> None:
        penalty = None if penalty is None else penalty.repeat(n_classes)
        super().__init__(CrossEntropy(), device, rows, start, penalty, len(rows.y), intercept)
        self.outputs = n_classes

    def scores(self, x: Vector, weights: Vector) -> Vector:
        matrix = weights.reshape(*weights.shape[:-1], -1, self.outputs)
        return rows_times(x, matrix) if self.is_sparse else x @ matrix

    def _summed(self, x: Vector, slopes: Vector) -> Vector:
        summed = transposed_rows_times(x, slopes) if self.is_sparse else x.T @ slopes
        return summed.reshape(*slopes.shape[:-2], -1)

    def accuracy(self, weights: Vector) -> float:
        return float((self.scores(self.x, weights).argmax(1) == self.y).sum()) / len(self.y)

    def rows_hessian(self, x: Vector, y: Vector, weights: Vector, share: float) -> HessianProduct:
        probabilities, _ = softmax(self.device.xp, self.scores(x, weights))
        return lambda vector: self._summed(
            x, through_softmax(probabilities, self.scores(x, vector)) * share
        )

    def in_torch_order(self) -> Objective:
        return ClassByClass(self)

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


class ClassByClass(Objective):
    """A softmax problem whose weights lie as in `nn.Linear`: each class's row, then the biases."""

    def __init__(self, inner: SoftmaxProblem) -> None:
        self._inner, self.device, self.n_samples = inner, inner.device, inner.n_samples
        self._shape, self.stacks = inner.tensors()[0].shape, inner.stacks
        self.start = self._from_inner(inner.start)

    def evaluate(self, weights: Vector) -> Evaluation:
        loss, gradient = self._inner.evaluate(self.as_weights(weights))
        return loss, self._from_inner(gradient)

    def evaluate_batch(self, weights: Vector, chosen: Vector, size: int) -> Evaluation:
        loss, gradient = self._inner.evaluate_batch(self.as_weights(weights), chosen, size)
        return loss, self._from_inner(gradient)

    def hessian_at(self, weights: Vector, chosen: Vector = None, size: int = 1) -> HessianProduct:
        product = self._inner.hessian_at(self.as_weights(weights), chosen, size)
        return lambda vector: self._from_inner(product(self.as_weights(vector)))

    def tensors(self) -> list[TensorInfo]:
        return self._inner.tensors()

    def as_weights(self, vector: Vector) -> Vector:
        return _transposed(vector, *self._shape)

    def _from_inner(self, vector: Vector) -> Vector:
        return _transposed(vector, *self._shape[::-1])


def _transposed(vector: Vector, rows: int, columns: int) -> Vector:
    """A copy, in which the matrix that the vector begins with is transposed."""
    turned = vector.copy() if isinstance(vector, np.ndarray) else vector.clone()
    runs, size = vector.shape[:-1], rows * columns
    turned[..., :size] = vector[..., :size].reshape(*runs, rows, columns).mT.reshape(*runs, size)
    return turned
