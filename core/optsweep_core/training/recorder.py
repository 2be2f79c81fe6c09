"""Takes a run's further metrics, every so many steps and at the last."""

import math
from array import array
from collections.abc import Sequence

from optsweep_core.devices.base import Device, Vector
from optsweep_core.domain.runs.records import StopReason
from optsweep_core.models.base import Scorer
from optsweep_core.problems.base import Objective

AUTOMATIC_POINTS = 100


class Recorder:
    def __init__(
        self,
        scorers: Sequence[Scorer],
        problem: Objective,
        device: Device,
        steps: int,
        every: int | None,
    ) -> None:
        """`device` is the model's. An optimizer that keeps to the host has its problem there."""
        self._scorers, self._problem, self._device = scorers, problem, device
        self._every = every or math.ceil(steps / AUTOMATIC_POINTS)
        self.steps = array("q")
        """Those at which the metrics were taken."""
        self.values: dict[str, array[float]] = {}

    def visit(self, step: int, point: Vector, ending: StopReason | None) -> None:
        """`point` is in the problem's coordinates and on its device."""
        if step % self._every and ending is None:
            return
        overflowed = ending is StopReason.NON_FINITE
        found = dict.fromkeys(self.values, math.nan)
        # Even a start that overflows is scored, since that is how the metrics' names are learned.
        if not (overflowed and self.steps):
            weights = self._problem.as_weights(point)
            if self._problem.device is not self._device:
                weights = self._device.put(weights)
            for score in self._scorers:
                found |= score(weights)
        self.steps.append(step)
        for name, value in found.items():
            self.values.setdefault(name, array("d")).append(math.nan if overflowed else value)
