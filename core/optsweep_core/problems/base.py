"""What the training loop asks of a problem, and what all problems on rows share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from optsweep_core.datasets.design import Rows
from optsweep_core.devices.base import Device, Number, Vector
from optsweep_core.devices.cpu import CPU
from optsweep_core.linalg.arrays import Array, block_rows, blocks
from optsweep_core.linalg.inverse import Inverse

Evaluation = tuple[Number, Vector]
"""A loss and its gradient. The gradient is a new array, which its receiver may keep or change."""
UNUSED: Evaluation = math.nan, None
"""Stands where an evaluation is expected, for a method that makes its own."""
HessianProduct = Callable[[Vector], Vector]
"""Gives the Hessian at some point times a vector, on the problem's device."""


class TensorInfo(NamedTuple):
    """One of the tensors that the weights divide into, for optimizers that treat each apart."""

    name: str
    shape: tuple[int, ...]
    hidden: bool = False
    """Whether it is a hidden layer's matrix, and so no bias, gain, embedding or output layer."""


class Optimum(NamedTuple):
    weights: Array | None
    loss: float


class Objective(ABC):
    """A loss as a function of one flat vector of weights."""

    device: Device = CPU
    n_samples: int
    start: Array
    penalty: Vector = None
    """If the loss includes ½ Σ penalty·w², each weight's factor."""
    quadratic = False
    """Whether the Hessian is the same everywhere."""

    has_modes = False
    """Whether an update may see another loss than the trace does, as under dropout."""
    seeds_generators = False
    """Whether building it has seeded the global generators, from which it may go on to draw."""
    smallest_batch = 1
    is_sparse = False
    stacks = False
    """Whether evaluations also take a matrix with a row of weights for each of several runs.
    They then give a loss and a row of gradients for each."""

    written: Any = None
    """The `optsweep.Problem`, if a user wrote it."""

    @abstractmethod
    def evaluate(self, weights: Vector) -> Evaluation:
        """On all rows."""

    def snapshot(self) -> dict[str, Any]:
        """What evaluations change, such as batch norm's statistics. It is not copied."""
        return {}

    def restore(self, saved: dict[str, Any]) -> None:  # noqa: B027 - most have nothing to restore
        """Turn a new problem of the same run into the one whose snapshot this is."""

    def first_weights(self) -> Vector:
        """The start on the device, for a run to take over and change."""
        return self.device.put(self.start.copy())

    def evaluate_for_trace(self, weights: Vector) -> Evaluation:
        """Only a problem that `has_modes` needs its own, which must change nothing."""
        return self.evaluate(weights)

    def row_smoothness(self) -> float:
        """L_max, the largest curvature of a single row's loss."""
        raise NotImplementedError

    def estimated_smoothness(self) -> float:
        """A stand-in for L, for a model that knows no Hessian. It should err on the high side."""
        return self.row_smoothness()

    def accuracy(self, weights: Vector) -> float:
        """The share of rows whose class is the most likely one. Only a classifier has it."""
        raise NotImplementedError

    def evaluate_batch(self, weights: Vector, chosen: Vector, size: int) -> Evaluation:
        """On the chosen rows, each of which counts 1/size, even in a batch that falls short."""
        raise NotImplementedError("This problem has no rows to draw batches from")

    def hessian(self, weights: Array) -> Inverse:
        """The Hessian in factorized form, on the host."""
        raise NotImplementedError("This problem has no factorized Hessian")

    def hessian_at(self, weights: Vector, chosen: Vector = None, size: int = 1) -> HessianProduct:
        """Of the trace's loss, or of `evaluate_batch`'s. The weights must stay as they are.

        Where only the gradient is known, its central differences serve.
        """
        norm, precision = self.device.norm, float(np.finfo(self.start.dtype).eps)
        reach = precision ** (1 / 3) * max(float(norm(weights)), 1.0)

        def product(vector: Vector) -> Vector:
            step = reach / (float(norm(vector)) or 1.0)
            ahead, behind = (
                self.evaluate_for_trace(weights + s * vector)[1] for s in (step, -step)
            )
            return (ahead - behind) / (2 * step)

        return product

    def evaluate_with_hessian(
        self, weights: Vector, chosen: Vector, size: int
    ) -> tuple[Evaluation, HessianProduct]:
        """For an update, on the chosen rows, or on all if they are None."""
        whole = chosen is None
        evaluation = self.evaluate(weights) if whole else self.evaluate_batch(weights, chosen, size)
        return evaluation, self.hessian_at(self.device.xp.asarray(weights, copy=True), chosen, size)

    def tensors(self) -> list[TensorInfo]:
        return [TensorInfo("weight", self.start.shape)]

    def in_torch_order(self) -> "Objective":
        """The same problem, with its weights in the order of its `tensors`."""
        return self

    def as_weights(self, vector: Array) -> Array:
        """A vector of this problem's coordinates in those of the model's weights."""
        return vector


class RowProblem(Objective):
    """A mean of row losses, plus a penalty of ½ Σ penalty·w²."""

    def __init__(
        self, device: Device, rows: Rows, start: Array, penalty: Array | None, n_samples: int
    ) -> None:
        self.device, self.start, self.n_samples = device, start, n_samples
        self.x: Vector = rows.x
        self.y: Vector = rows.y
        self.penalty = None if penalty is None else device.put(penalty.astype(start.dtype))
        self.is_sparse = issparse(self.x)
        self._block_rows = (
            len(self.y) if self.is_sparse else block_rows(self.x.shape[1], device.kind)
        )

    @abstractmethod
    def evaluate_rows(self, x: Vector, y: Vector, weights: Vector, share: float) -> Evaluation:
        """These rows' summed loss and gradient, times `share`, without the penalty."""

    @abstractmethod
    def rows_hessian(self, x: Vector, y: Vector, weights: Vector, share: float) -> HessianProduct:
        """Of that same loss."""

    def evaluate(self, weights: Vector) -> Evaluation:
        loss, gradient = self.evaluate_rows(self.x, self.y, weights, 1 / self.n_samples)
        if self.penalty is not None:
            loss = loss + self._penalize(weights, gradient, 1.0)
        return self.device.rounded(loss, weights), gradient

    def evaluate_batch(self, weights: Vector, chosen: Vector, size: int) -> Evaluation:
        block, count = self._block_rows, len(chosen)
        loss, gradient = self._evaluate_chosen(weights, chosen[:block], size)
        for first in range(block, count, block):
            more = self._evaluate_chosen(weights, chosen[first : first + block], size)
            loss += more[0]
            gradient += more[1]
        if self.penalty is not None:
            loss = loss + self._penalize(weights, gradient, count / size)
        return loss, gradient

    def hessian_at(self, weights: Vector, chosen: Vector = None, size: int = 1) -> HessianProduct:
        x, y = (self.x, self.y) if chosen is None else self._rows(chosen)
        of_rows = self.rows_hessian(x, y, weights, 1 / (self.n_samples if chosen is None else size))
        if self.penalty is None:
            return of_rows
        penalty = self.penalty if chosen is None else self.penalty * (len(chosen) / size)
        return lambda vector: of_rows(vector) + penalty * vector

    def _evaluate_chosen(self, weights: Vector, chosen: Vector, size: int) -> Evaluation:
        return self.evaluate_rows(*self._rows(chosen), weights, 1 / size)

    def _rows(self, chosen: Vector) -> tuple[Vector, Vector]:
        x = self.x[chosen] if self.is_sparse else self.device.take_rows(self.x, chosen)
        return x, self.y[chosen]

    def _penalize(self, weights: Vector, gradient: Vector, share: float) -> Number:
        """Add the penalty's gradient in place, and return its loss."""
        pull = self.penalty * (weights if share == 1 else weights * share)
        gradient += pull
        return pull.dot(weights) / 2 if weights.ndim == 1 else (pull * weights).sum(1) / 2

    def _largest_penalty(self) -> float:
        return 0.0 if self.penalty is None else float(self.penalty.max())

    def _stacked_rows(self, runs: int) -> int:
        """The rows that so many runs take at once."""
        return max(self._block_rows // runs, 512)

    def _blocks(self) -> Iterator[slice]:
        return blocks(len(self.y), self._block_rows)


class ProblemOnHost(Objective):
    """Takes and gives the host's arrays, and evaluates them on another problem's GPU."""

    def __init__(self, remote: Objective) -> None:
        self._remote, self.n_samples, self.start = remote, remote.n_samples, remote.start
        self.quadratic, self.has_modes = remote.quadratic, remote.has_modes

    def evaluate(self, weights: Array) -> Evaluation:
        return self._fetch(self._remote.evaluate(self._remote.device.put(weights)))

    def evaluate_for_trace(self, weights: Array) -> Evaluation:
        return self._fetch(self._remote.evaluate_for_trace(self._remote.device.put(weights)))

    def hessian_at(self, weights: Array, chosen: Vector = None, size: int = 1) -> HessianProduct:
        device = self._remote.device
        product = self._remote.hessian_at(device.put(weights))
        return lambda vector: device.get(product(device.put(vector)))

    def _fetch(self, evaluation: Evaluation) -> Evaluation:
        return float(evaluation[0]), self._remote.device.get(evaluation[1])

    def hessian(self, weights: Array) -> Inverse:
        return self._remote.hessian(weights)
