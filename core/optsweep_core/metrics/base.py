"""A metric is a named number at a point of a run. It is taken off the clock."""

from typing import Any, ClassVar

import numpy as np

from optsweep_core.devices.base import Vector
from optsweep_core.linalg.arrays import Array
from optsweep_core.models.instance import Instance
from optsweep_core.optimizers.base import Optimizer
from optsweep_core.optimizers.state import State


class Metric:
    """One is made for each run, so it may keep what it learned at the run's earlier points."""

    name: ClassVar[str]
    description: ClassVar[str]
    needs_preconditioner: ClassVar[bool] = False

    def __init__(self, instance: Instance, optimizer: Optimizer[Any], state: State) -> None:
        self.instance, self.optimizer, self.state = instance, optimizer, state
        self.problem = optimizer.oracle.problem

    def score(self, point: Vector) -> dict[str, float]:
        """`point` is in the problem's coordinates and on its device, and must stay as it is."""
        weights = self.problem.as_weights(self.problem.device.get(point))
        return {self.name: self.measure(np.array(weights))}

    def measure(self, weights: Array) -> float:
        """`weights` is a copy of the model's weights, on the host. Override this or `score`."""
        raise NotImplementedError
