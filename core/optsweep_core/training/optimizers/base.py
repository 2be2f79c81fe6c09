"""What the training loop asks of an optimizer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from optsweep_core.data.arrays import Stream
from optsweep_core.training.devices import Vector
from optsweep_core.training.oracle import Oracle
from optsweep_core.training.problems.base import Evaluation


@dataclass(frozen=True)
class Setting:
    """A run's method, with everything that was left to `auto` resolved."""

    lr: float
    beta: float | None
    options: Mapping[str, Any]
    batch_size: int | None
    steps: int
    seed: int


class Optimizer(ABC):
    """Moves `weights` in place. Its state is whatever arrays it lists in `state`."""

    rotation_invariant: ClassVar[bool] = False
    """Whether it may be given the problem in any orthonormal coordinates."""
    keeps_to_host: ClassVar[bool] = False
    """Whether its vectors stay on the host, while a card evaluates the loss."""

    def __init__(self, weights: Vector, oracle: Oracle, setting: Setting) -> None:
        self.weights, self.oracle, self.setting = weights, oracle, setting
        self.lr, self.options = setting.lr, setting.options
        self.device = oracle.problem.device
        self.state: list[Vector] = []
        self.uses_evaluation = True
        """Whether a step uses the evaluation that it is handed, and so must pay for it."""
        self.prepare()

    @abstractmethod
    def prepare(self) -> None:
        """Set up the state."""

    @abstractmethod
    def step(self, here: Evaluation) -> Evaluation | None:
        """Move on from the point evaluated as `here`. Return the new one's, if it is paid for."""

    def answer(self) -> Vector:
        """The point by which the method is scored, if it stopped now. It changes nothing."""
        return self.weights

    def zeros(self) -> Vector:
        """A new vector of state."""
        self.state.append(self.device.xp.zeros_like(self.weights))
        return self.state[-1]

    def state_bytes(self) -> int:
        return sum(int(array.nbytes) for array in self.state)

    @cached_property
    def sampler(self) -> np.random.Generator:
        return Stream.BATCHES.generator(self.setting.seed)


class Batched(Optimizer):
    """A method that makes the same update from a batch's gradient as from the full one."""

    evaluates_by_itself: ClassVar[bool] = False
    """Whether an update makes and pays for its own evaluations, as at a look-ahead point."""

    def __init__(self, weights: Vector, oracle: Oracle, setting: Setting) -> None:
        self._batch: Vector = None
        super().__init__(weights, oracle, setting)
        self.uses_evaluation = setting.batch_size is None and not self.evaluates_by_itself

    @abstractmethod
    def update(self, here: Evaluation) -> None:
        """One update, from an evaluation at the weights."""

    def evaluate(self, point: Vector) -> Evaluation:
        """On the current batch, for a method that needs some other point."""
        if self.setting.batch_size is None:
            return self.oracle.evaluate(point)
        return self.oracle.evaluate_batch(point, self._batch, self.setting.batch_size)

    def step(self, here: Evaluation) -> None:
        if self.setting.batch_size is None:
            self.update(here)
        else:
            self.epoch(self.setting.batch_size, here)

    def epoch(self, size: int, here: Evaluation) -> None:
        """An update for each batch of a fresh shuffle."""
        order = self.device.put(self.sampler.permutation(self.oracle.problem.n_samples))
        for first in range(0, len(order), size):
            self._batch = order[first : first + size]
            self.update(here if self.evaluates_by_itself else self.evaluate(self.weights))
