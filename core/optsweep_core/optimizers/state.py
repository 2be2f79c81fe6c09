"""All that changes as an optimizer works, kept apart from the optimizer itself."""

import copy
import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from optsweep_core.devices.base import Vector


@dataclass
class State:
    """A method with more to remember adds fields. Steps change the arrays in place.

    For several runs that step together, each array has a leading axis with a row for each run.
    """

    weights: Vector
    updates: int = field(default=0, kw_only=True)
    """How many updates have been made, which is also what a schedule goes by."""
    sampler: np.random.Generator | None = field(default=None, kw_only=True)
    """Draws the batches, if there are any."""
    average: Vector = field(default=None, kw_only=True)
    """Of the points so far, if the recipe scores one."""
    step_start: tuple[int, dict[str, Any]] | None = field(default=None, kw_only=True)
    """Within a step of several updates: `updates` and the sampler's state as the step began."""

    def enter_step(self) -> int:
        """Returns how many of the step's updates were made before this state was saved.

        The sampler is put back, so that the step draws the same rows again.
        """
        assert self.sampler is not None
        if self.step_start is None:
            self.step_start = self.updates, dict(self.sampler.bit_generator.state)
            return 0
        first, self.sampler.bit_generator.state = self.step_start
        return self.updates - first

    def snapshot(self) -> dict[str, Any]:
        """A copy in plain containers, arrays and numbers, from which the run can go on exactly."""
        saved = {name: copy.deepcopy(value) for name, value in self._own_fields().items()}
        return saved | self._shared_fields()

    def restore(self, saved: dict[str, Any]) -> None:
        """Turn a new state of the same run into the one whose snapshot this is."""
        for name in self._own_fields():
            setattr(self, name, copy.deepcopy(saved[name]))
        self._restore_shared_fields(saved)

    def keep(self, rows: Vector) -> None:
        """Of several runs, go on with these alone."""
        for name in ("weights", "average", *self._own_fields()):
            if getattr(self, name) is not None:
                setattr(self, name, getattr(self, name)[rows])

    def held_bytes(self) -> int:
        return self.size_in_bytes() + int(getattr(self.average, "nbytes", 0))

    def size_in_bytes(self) -> int:
        """What the method holds between steps, beside the weights and their average."""
        return sum(int(getattr(value, "nbytes", 0)) for value in self._own_fields().values())

    def _own_fields(self) -> dict[str, Any]:
        added = dataclasses.fields(self)[len(dataclasses.fields(State)) :]
        return {one.name: getattr(self, one.name) for one in added}

    def _shared_fields(self) -> dict[str, Any]:
        sampler = self.sampler and self.sampler.bit_generator.state
        points = copy.deepcopy({"weights": self.weights, "average": self.average})
        return points | {"updates": self.updates, "sampler": sampler, "step_start": self.step_start}

    def _restore_shared_fields(self, saved: dict[str, Any]) -> None:
        self.weights[...], self.updates = saved["weights"], saved["updates"]
        self.average, self.step_start = copy.deepcopy(saved["average"]), saved["step_start"]
        if self.sampler is not None:
            self.sampler.bit_generator.state = saved["sampler"]
