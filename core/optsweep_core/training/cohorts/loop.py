"""Trains a cohort. Each run ends where `training.loop` would end it, and then costs nothing more.

On a GPU, the host waits once between two steps, to learn which runs have ended.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from optsweep_core.devices.base import Vector
from optsweep_core.domain.runs.records import RunInput, SecondsBasis, StopReason
from optsweep_core.interrupts import stop_if_asked
from optsweep_core.linalg.arrays import Array
from optsweep_core.models.base import HeldOut
from optsweep_core.models.instance import Instance
from optsweep_core.problems.base import UNUSED, Evaluation
from optsweep_core.problems.oracle import BudgetSpent
from optsweep_core.training.cohorts.sharing import DrawWatch
from optsweep_core.training.cohorts.stack import Stack
from optsweep_core.training.loop import History
from optsweep_core.training.recorder import Recorder
from optsweep_core.training.results import Done
from optsweep_core.training.run import (
    OptimizerClass,
    judge_of,
    open_problem,
    recorded_steps,
    resolve,
)

FIRST_POINTS = 256
NO_POINTS = np.empty((0, 5))


class Cohort:
    def __init__(
        self,
        runs: Sequence[RunInput],
        kind: OptimizerClass,
        instance: Instance,
        pass_seconds: float,
    ) -> None:
        """`pass_seconds` is what one of the runs takes for each data pass, when it is alone."""
        self._given, self._kind, self._pass_seconds = runs[0], kind, pass_seconds
        resolved = zip(*(resolve(run.factors, kind, instance) for run in runs), strict=True)
        self._settings, self._rates, self._fields = resolved
        reduced = self._fields[0]["effective_engine"] == "reduced"
        self._problem = open_problem(kind, instance, reduced=reduced)
        self._judge, self._scorer = judge_of(runs[0], instance, self._problem), instance.scorer
        self._recorders: list[Recorder] = []
        if self._scorer:
            # Each is handed scores that were taken for all runs at once, in place of a point.
            steps = recorded_steps(kind, self._settings[0])
            self._recorders = [Recorder([dict], steps, runs[0].record_every) for _ in runs]
        self._steps: list[float] = []
        self._points = np.empty((FIRST_POINTS, 3, len(runs)))
        """At each step: every run's loss, its gradient's norm, and the rows that it has read."""

    def train(self) -> list[Done]:
        # A plug-in seeds the generators as it starts, unless a user's model has done so.
        watch = DrawWatch(self._kind, self._problem)
        stack = Stack(self._kind, self._problem, self._settings, self._rates)
        watch = watch if self._problem.seeds_generators else DrawWatch(self._kind, self._problem)
        done = dict(self._until_all_end(stack, watch.check))
        watch.check()
        return [done[place] for place in range(len(done))]

    def _until_all_end(
        self, stack: Stack, after_first_step: Callable[[], None]
    ) -> Iterator[tuple[int, Done]]:
        problem, device = self._problem, self._problem.device
        evaluate = problem.evaluate_for_trace if problem.has_modes else problem.evaluate
        step, is_spent = 0.0, False
        while True:
            stop_if_asked()
            weights = stack.optimizer.scored_point(stack.state)
            here = evaluate(weights)
            point = self._note(step, stack, here)
            endings = self._endings(point, step, is_spent or not stack.oracle.rows_left)
            self._score(step, stack.active, weights, endings)
            if endings:
                for reason, rows in endings.items():
                    yield from self._conclude(stack, rows, reason, weights)
                going = np.delete(np.arange(len(stack.active)), np.concatenate([*endings.values()]))
                if not len(going):
                    return
                stack.keep(going)
                here = here[0][device.put(going)], here[1][device.put(going)]
            share = self._step(stack, here)
            step, is_spent = step + share, share < 1
            if not share:  # The same point is taken again, now as the last.
                self._steps.pop()
            if step == 1:
                after_first_step()

    def _step(self, stack: Stack, here: Evaluation) -> float:
        """The share of a step that was made, which is less than 1 where the budget ran out."""
        optimizer, state, updates = stack.optimizer, stack.state, stack.state.updates
        try:
            if not optimizer.uses_evaluation:
                here = UNUSED
            elif optimizer.shares_record:
                stack.oracle.charge_record()
            else:
                here = stack.oracle.evaluate(state.weights)
            optimizer.step(state, here, stack.schedule)
        except BudgetSpent:
            return float((state.updates - updates) / optimizer.step_plan().updates)
        return 1

    def _note(self, step: float, stack: Stack, here: Evaluation) -> Array:
        """Keep a point of the traces. It returns the active runs' losses and norms."""
        device, index = self._problem.device, len(self._steps)
        if index == len(self._points):
            self._points = np.concatenate([self._points, np.empty_like(self._points)])
        point = np.empty((3, len(stack.active)))
        point[1] = device.get(device.norm(here[1]))
        point[0], point[2] = device.get(here[0]), stack.rows_read()
        if not step:  # One start has one loss, whatever a run's place in a matrix product.
            point[0] = point[0, 0]
            self._rule = self._judge.rule_from(point[0, 0])
        self._points[index][:, stack.active] = point
        self._steps.append(step)
        return point[:2]

    def _endings(self, point: Array, step: float, is_spent: bool) -> dict[StopReason, Array]:
        """The places among the active runs of those that end here, by their reason."""
        finite = np.isfinite(point)
        reasons: dict[StopReason, Any] = {}
        if not finite.all():
            reasons[StopReason.NON_FINITE] = ~finite.all(0)
        if self._given.stop_at_tolerance:
            reasons[StopReason.TOLERANCE] = self._rule.reached(point[0])
        if is_spent or step == self._given.factors.steps:
            reasons[StopReason.PASSES if is_spent else StopReason.STEPS] = True
        found, going = {}, np.ones(point.shape[1], bool)
        for reason, applies in reasons.items():
            if len(rows := np.flatnonzero(going & applies)):
                found[reason], going = rows, going & np.logical_not(applies)
        return found

    def _score(
        self, step: float, active: Array, weights: Vector, endings: dict[StopReason, Array]
    ) -> None:
        scorer = self._scorer
        if not scorer or not (endings or self._recorders[0].is_due(step)):
            return
        reasons = {row: reason for reason, rows in endings.items() for row in rows.tolist()}
        rows = list(range(len(active)) if self._recorders[0].is_due(step) else reasons)
        points = self._problem.device.xp.stack(
            [self._problem.as_weights(weights[row]) for row in rows]
        )
        scores = scorer.of_each(points) if isinstance(scorer, HeldOut) else map(scorer, points)
        for row, found in zip(rows, scores, strict=True):
            self._recorders[active[row]].visit(step, found, reasons.get(row))

    def _conclude(
        self, stack: Stack, rows: Array, reason: StopReason, weights: Vector
    ) -> Iterator[tuple[int, Done]]:
        places, device = stack.active[rows].tolist(), self._problem.device
        losses, norms, rows_read = self._points[: len(self._steps), :, places].transpose(1, 2, 0)
        passes, last = rows_read / self._problem.n_samples, device.get(weights[device.put(rows)])
        seconds = passes * self._pass_seconds
        history = History(
            np.array(self._steps), losses, norms, passes, seconds, NO_POINTS, reason, last
        )
        known = [
            self._fields[place] | stack.work_of(row) | {"seconds_basis": SecondsBasis.PROJECTED}
            for place, row in zip(places, rows.tolist(), strict=True)
        ]
        recorders = [self._recorders[place] if self._recorders else None for place in places]
        return zip(places, self._judge.conclude(history, known, recorders), strict=True)
