"""A metric is a named number at a point of a run. It is taken off the clock."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from optsweep_core.devices.base import Vector
from optsweep_core.linalg.arrays import Array
from optsweep_core.models.instance import Instance


class Metric(ABC):
    """One is made for each run, so it may keep what it learned at the run's earlier points."""

    name: ClassVar[str]
    description: ClassVar[str]

    def __init__(self, instance: Instance) -> None:
        self.instance = instance

    def score(self, weights: Vector) -> dict[str, float]:
        return {self.name: self.measure(np.array(self.instance.options.device.get(weights)))}

    @abstractmethod
    def measure(self, weights: Array) -> float:
        """`weights` is a copy of the model's weights, on the host."""
