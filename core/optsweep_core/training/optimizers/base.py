"""What the training loop asks of an optimizer."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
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
        self.xp = oracle.problem.device.xp
        self.state: list[Vector] = []
        self.uses_evaluation = True
        """Whether a step uses the evaluation that it is handed, and so must pay for it."""
        self.prepare()

    @abstractmethod
    def prepare(self) -> None:
        """Set up the state."""

    @abstractmethod
    def step(self, here: Evaluation) -> Evaluation | None:
        """Move on from the point evaluated as `here`. Return the new point's, if already paid for."""

    def zeros(self) -> Vector:
        """A new vector of state."""
        self.state.append(self.xp.zeros_like(self.weights))
        return self.state[-1]

    def state_bytes(self) -> int:
        return sum(int(array.nbytes) for array in self.state)

    @cached_property
    def sampler(self) -> np.random.Generator:
        return Stream.BATCHES.generator(self.setting.seed)


class Batched(Optimizer):
    """A method that makes the same update from a batch's gradient as from the full one."""

    def __init__(self, weights: Vector, oracle: Oracle, setting: Setting) -> None:
        self._batch: Vector = None
        super().__init__(weights, oracle, setting)
        self.uses_evaluation &= setting.batch_size is None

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
            return
        for _ in self.epoch():
            self.update(self.evaluate(self.weights))

    def epoch(self) -> Iterator[None]:
        """Make each batch of a fresh shuffle the current one in turn."""
        problem, size = self.oracle.problem, self.setting.batch_size
        assert size is not None
        order = problem.device.put(self.sampler.permutation(problem.n_samples))
        for first in range(0, len(order), size):
            self._batch = order[first : first + size]
            yield
