"""What the training loop asks of a problem, and what all problems on rows share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from optsweep_core.data.arrays import Array, block_rows, blocks
from optsweep_core.data.design import Rows
from optsweep_core.training.devices import HOST, Device, Loss, Vector

Evaluation = tuple[Loss, Vector]
"""A loss and its gradient. The gradient is a new array, which its receiver may keep."""


class Problem(ABC):
    device: Device = HOST
    n_samples: int
    start: Array
    quadratic = False

    @abstractmethod
    def evaluate(self, weights: Vector) -> Evaluation:
        """On all rows."""

    def shapes(self) -> list[tuple[int, ...]]:
        """The tensors that the weights divide into, for optimizers that treat each apart."""
        return [self.start.shape]

    def as_weights(self, vector: Array) -> Array:
        """A vector of this problem's coordinates in those of the model's weights."""
        return vector


class RowProblem(Problem):
    """A mean of row losses, plus a penalty of ½ Σ penalty·w²."""

    def __init__(
        self, device: Device, rows: Rows, start: Array, penalty: Array | None, n_samples: int
    ) -> None:
        self.device, self.start, self.n_samples = device, start, n_samples
        self.x: Vector = rows.x
        self.y: Vector = rows.y
        self.penalty = None if penalty is None else device.put(penalty.astype(start.dtype))
        self._single = device is HOST and start.dtype == np.float32
        self._block_rows = block_rows(self.x.shape[1], device.kind)

    @abstractmethod
    def _mean(self, x: Vector, y: Vector, weights: Vector, share: float) -> Evaluation:
        """These rows' summed loss and gradient, times `share`."""

    @abstractmethod
    def row_smoothness(self) -> float:
        """The largest curvature of a single row's loss."""

    def evaluate(self, weights: Vector) -> Evaluation:
        loss, gradient = self._mean(self.x, self.y, weights, 1 / self.n_samples)
        if self.penalty is not None:
            loss = loss + self._penalize(weights, gradient, 1.0)
        # The loss is summed in float64, and must overflow and tie where torch's would.
        return (float(np.float32(loss)) if self._single else loss), gradient

    def evaluate_batch(self, weights: Vector, chosen: Vector, size: int) -> Evaluation:
        """On the chosen rows, each of which counts 1/size, even in a batch that falls short."""
        block, count = self._block_rows, len(chosen)
        loss, gradient = self._mean(*self._gather(chosen[:block]), weights, 1 / size)
        for first in range(block, count, block):
            more = self._mean(*self._gather(chosen[first : first + block]), weights, 1 / size)
            loss += more[0]
            gradient += more[1]
        if self.penalty is not None:
            loss = loss + self._penalize(weights, gradient, count / size)
        return loss, gradient

    def _gather(self, chosen: Vector) -> tuple[Vector, Vector]:
        return (self.x.take(chosen, 0) if self.device is HOST else self.x[chosen]), self.y[chosen]

    def _penalize(self, weights: Vector, gradient: Vector, share: float) -> Loss:
        pull = self.penalty * (weights if share == 1 else weights * share)
        gradient += pull
        return pull.dot(weights) / 2

    def _largest_penalty(self) -> float:
        return 0.0 if self.penalty is None else float(self.penalty.max())

    def _blocks(self) -> Iterator[slice]:
        return blocks(len(self.y), self._block_rows)


class SeenFromHost(Problem):
    """A card's problem, for an optimizer that branches on every value and so keeps to the host."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.n_samples, self.start = problem, problem.n_samples, problem.start
        self.quadratic = problem.quadratic

    def evaluate(self, weights: Vector) -> Evaluation:
        card = self.problem.device
        loss, gradient = self.problem.evaluate(card.put(weights))
        return float(loss), card.get(gradient)
