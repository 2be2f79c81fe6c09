"""Takes a run's further metrics, every so many steps and at the last."""

import math
from collections.abc import Sequence

import numpy as np

from optsweep_core.devices.base import Vector
from optsweep_core.domain.runs.records import StopReason
from optsweep_core.linalg.arrays import Array
from optsweep_core.models.base import Scorer

AUTOMATIC_POINTS = 100


class Recorder:
    def __init__(self, scorers: Sequence[Scorer], steps: float, every: float | None) -> None:
        """`steps` is about how many the run will take. The scorers take the problem's points."""
        self._scorers = scorers
        self.every = every or math.ceil(steps / AUTOMATIC_POINTS)
        """Below 1, it is a share of an epoch."""
        self.values: dict[float, dict[str, float]] = {}
        """The metrics, by the step at which they were taken."""

    def is_due(self, step: float) -> bool:
        return self.every < 1 or not step % self.every

    def visit(self, step: float, point: Vector, ending: StopReason | None) -> None:
        if not self._scorers or not (ending or self.is_due(step)):
            return
        overflowed = ending is StopReason.NON_FINITE
        # Even a start that overflows is scored, since that is how the metrics' names are learned.
        if overflowed and self.values:
            found = self.last()
        else:
            found = {name: value for score in self._scorers for name, value in score(point).items()}
        self.values[step] = dict.fromkeys(found, math.nan) if overflowed else found

    def snapshot(self) -> tuple[list[str], Array]:
        """The metrics' names, and a row of the step and their values for each time."""
        rows = [[step, *found.values()] for step, found in self.values.items()]
        return list(self.last()), np.array(rows, float)

    def restore(self, names: list[str], rows: Array) -> None:
        self.values = {step: dict(zip(names, row, strict=True)) for step, *row in rows.tolist()}

    def last(self) -> dict[str, float]:
        return next(reversed(self.values.values()), {})
