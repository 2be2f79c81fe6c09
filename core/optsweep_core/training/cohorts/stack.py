"""The optimizer and the state of those runs of a cohort that have not ended."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from optsweep_core.devices.base import Number
from optsweep_core.linalg.arrays import Array
from optsweep_core.optimizers.base import Optimizer, RunSettings
from optsweep_core.optimizers.lockstep import Follower, Lockstep
from optsweep_core.optimizers.transforms.schedules import schedule_of
from optsweep_core.optimizers.work import rows_in
from optsweep_core.problems.base import Objective
from optsweep_core.problems.oracle import Oracle
from optsweep_core.training.run import OptimizerClass


class Stack:
    def __init__(
        self,
        kind: OptimizerClass,
        problem: Objective,
        settings: Sequence[RunSettings],
        rates: Sequence[float],
    ) -> None:
        self._kind, self._shared, self._device = kind, settings[0], problem.device
        self.oracle = Oracle(problem)
        if passes := self._shared.passes:
            self.oracle.most_rows = rows_in(passes, problem.n_samples)
        self.active = np.arange(len(rates))
        """The runs' places in the cohort."""
        self._members: list[Follower] = []
        if not kind.stackable:
            self._members = [
                Follower.begun(kind, problem, *run) for run in zip(settings, rates, strict=True)
            ]
        self._rates, self._betas = _numbers(rates), _numbers([one.beta for one in settings])
        self._options = {
            name: _numbers([one.options[name] for one in settings]) for name in settings[0].options
        }
        self._build()
        self.state = self.optimizer.start(
            self._device.put(np.tile(problem.start, (len(rates), 1))), self._rate
        )

    def keep(self, rows: Array) -> None:
        """Go on with the runs at these places among the active ones."""
        self.active = self.active[rows]
        self.state.keep(self._device.put(rows))
        self._build()

    def rows_read(self) -> Any:
        """For each active run, or one count for all."""
        return [
            member.optimizer.oracle.rows_read for member in self._going
        ] or self.oracle.rows_read

    def work_of(self, row: int) -> dict[str, int]:
        """Fields of the result of the run at this place among the active ones."""
        evaluations, held = self.oracle.evaluations, self._held_bytes
        if self._going:
            evaluations = self._going[row].optimizer.oracle.evaluations
            held = self._going[row].state.held_bytes()
        return {"gradient_evaluations": evaluations, "state_bytes": held}

    @cached_property
    def _held_bytes(self) -> int:
        return int(self.state.held_bytes() // len(self.active))

    def _build(self) -> None:
        self._going = [self._members[place] for place in self.active] if self._members else []
        self.optimizer: Optimizer[Any]
        if self._going:
            self.optimizer = Lockstep(self.oracle, self._going)
        else:
            options = {name: self._column(values) for name, values in self._options.items()}
            settings = replace(
                self._shared, options=options, beta=self._column(self._betas), is_stack=True
            )
            self.optimizer = self._kind(self.oracle, settings)
        self._rate = self._column(self._rates)
        self.schedule = schedule_of(self._shared.recipe, self._rate, self.optimizer.total_updates())

    def _column(self, values: Any) -> Number:
        return (
            self._device.put(values[self.active, None])
            if isinstance(values, np.ndarray)
            else values
        )


def _numbers(values: Sequence[Any]) -> Any:
    """The one value that all runs have, or else an array."""
    return values[0] if len(set(values)) == 1 else np.array(values, float)
