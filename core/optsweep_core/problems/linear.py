"""A problem in which each row's loss depends on one score, the row times the weights."""

__lazy_modules__ = ["optsweep_core.kernels.passes", "optsweep_core.kernels.stacked_pass"]

from collections.abc import Iterator
from typing import Any, Literal, Protocol

import numpy as np

from optsweep_core.datasets.design import Rows
from optsweep_core.devices.base import Device, Vector
from optsweep_core.kernels.passes import full_pass
from optsweep_core.kernels.stacked_pass import stacked_pass
from optsweep_core.linalg.arrays import Array, blocks
from optsweep_core.linalg.inverse import Inverse, invert
from optsweep_core.problems.base import Evaluation, HessianProduct, RowProblem, TensorInfo

Kernel = Literal["squared error", "log loss"]
"""The losses that `kernels` has compiled."""
# Numbers of data between two chances to stop several runs.
STRETCH = 2**22


class RowLoss(Protocol):
    """A convex loss of a row's score. `xp` is NumPy or torch, whichever the arrays belong to."""

    @property
    def largest_curvature(self) -> float:
        """A bound on the loss's second derivative."""

    @property
    def quadratic(self) -> bool: ...

    @property
    def kernel(self) -> Kernel | None: ...

    def loss_and_slopes(self, xp: Any, scores: Vector, targets: Vector) -> tuple[Vector, Vector]:
        """Each score's loss and derivative. The scores may be overwritten."""

    def curvatures(self, xp: Any, scores: Vector, targets: Vector) -> Vector:
        """Each row's second derivative."""


class LinearProblem(RowProblem):
    """Its rows may be sparse."""

    outputs = 1

    def __init__(
        self,
        loss: RowLoss,
        device: Device,
        rows: Rows,
        start: Array,
        penalty: Array | None,
        n_samples: int,
        intercept: bool = False,
    ) -> None:
        super().__init__(device, rows, start, penalty, n_samples)
        self._loss, self.quadratic, self.intercept = loss, loss.quadratic, intercept
        self.is_compiled = device.runs_kernels and loss.kernel is not None
        self.is_log_loss = loss.kernel == "log loss"
        self.stacks = not self.is_sparse

    def evaluate_rows(self, x: Vector, y: Vector, weights: Vector, share: float) -> Evaluation:
        if weights.ndim > 1:
            return self._evaluate_stack(x, y, weights, share)
        if self.is_compiled and not self.is_sparse and self.outputs == 1:
            gradient = np.zeros(len(weights), weights.dtype)
            return full_pass(x, y, weights, gradient, share, self.is_log_loss), gradient
        return self._evaluate_block(x, y, weights, share)

    def _evaluate_stack(self, x: Vector, y: Vector, weights: Vector, share: float) -> Evaluation:
        """Each block of rows is read from memory once, for all runs."""
        loss, gradient = 0.0, self.device.xp.zeros_like(weights)
        if self.is_compiled and self.outputs == 1:
            for part in blocks(len(y), max(STRETCH // weights.shape[1], 1)):
                loss += stacked_pass(x[part], y[part], weights, gradient, share, self.is_log_loss)
            return loss, gradient
        for part in blocks(len(y), self._stacked_rows(len(weights))):
            more = self._evaluate_block(x[part], y[part], weights, share)
            loss += more[0]
            gradient += more[1]
        return loss, gradient

    def _evaluate_block(self, x: Vector, y: Vector, weights: Vector, share: float) -> Evaluation:
        scores = self.scores(x, weights)
        losses, slopes = self._loss.loss_and_slopes(self.device.xp, scores, y)
        slopes *= share
        return self.device.widened(losses.sum(-1)) * share, self._summed(x, slopes)

    def row_smoothness(self) -> float:
        parts = (self.x[part] for part in self._blocks())
        longest = max(float((x * x).sum(1).max()) for x in parts)
        return longest * self._loss.largest_curvature + self._largest_penalty()

    def accuracy(self, weights: Vector) -> float:
        return float(((self.x @ weights > 0) == (self.y > 0)).sum()) / len(self.y)

    def tensors(self) -> list[TensorInfo]:
        """Those of `nn.Linear`."""
        weight = TensorInfo("weight", (self.outputs, self.x.shape[1] - self.intercept))
        return [weight, TensorInfo("bias", (self.outputs,))] if self.intercept else [weight]

    def rows_hessian(self, x: Vector, y: Vector, weights: Vector, share: float) -> HessianProduct:
        curvatures = self._loss.curvatures(self.device.xp, x @ weights, y) * share
        return lambda vector: x.T @ (curvatures * (x @ vector))

    def scores(self, x: Vector, weights: Vector) -> Vector:
        return x @ weights if weights.ndim == 1 else weights @ x.T

    def _summed(self, x: Vector, slopes: Vector) -> Vector:
        """The gradient in the weights, from each row's in its scores."""
        return x.T @ slopes if slopes.ndim == 1 else slopes @ x

    def hessian_diagonal(self, weights: Array) -> Array:
        """On the host, and without the penalty."""
        curvatures = self._loss.curvatures(np, self.scores(self.x, weights), self.y)
        return self._squares_times(curvatures / self.n_samples).reshape(-1)

    def _squares_times(self, curvatures: Array) -> Array:
        parts = ((self.x[part], curvatures[part]) for part in self._blocks())
        return np.asarray(sum((x * x).T @ some for x, some in parts))

    def hessian(self, weights: Array) -> Inverse:
        """The Hessian's factor, taken from the rows without ever squaring them."""
        xp, point, largest = self.device.xp, self.device.put(weights), self._loss.largest_curvature

        def weighted_rows() -> Iterator[Vector]:
            for part in self._blocks():
                x = self.x[part]
                curvatures = self._loss.curvatures(xp, x @ point, self.y[part])
                yield x * xp.sqrt(curvatures / largest)[:, None]

        upper = self.device.triangle(weighted_rows(), *self.x.shape)
        upper *= np.sqrt(largest / self.n_samples)
        ridge = None if self.penalty is None else self.device.get(self.penalty).astype(np.float64)
        return invert(upper, np.zeros(len(upper)), ridge)
