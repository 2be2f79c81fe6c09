"""Takes a run's further metrics, every so many steps and at the last."""

import math
from array import array
from collections.abc import Sequence

import numpy as np

from optsweep_core.devices.base import Vector
from optsweep_core.domain.runs.records import StopReason
from optsweep_core.metrics.base import Metric
from optsweep_core.problems.base import Problem

AUTOMATIC_POINTS = 100


class Recorder:
    def __init__(
        self, metrics: Sequence[Metric], problem: Problem, steps: int, every: int | None
    ) -> None:
        self._metrics, self._problem = metrics, problem
        self._every = every or math.ceil(steps / AUTOMATIC_POINTS)
        self.steps = array("q")
        """Those at which the metrics were taken."""
        self.values = {metric.name: array("d") for metric in metrics}

    def visit(self, step: int, point: Vector, ending: StopReason | None) -> None:
        """`point` is in the problem's coordinates and on its device."""
        if step % self._every and ending is None:
            return
        self.steps.append(step)
        weights = self._problem.as_weights(self._problem.device.get(point))
        for metric in self._metrics:
            overflowed = ending is StopReason.NON_FINITE
            value = math.nan if overflowed else metric.measure(np.array(weights))
            self.values[metric.name].append(value)
