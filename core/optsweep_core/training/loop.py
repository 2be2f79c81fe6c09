"""The one training loop. The clock runs only while the optimizer works."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from math import isfinite
from typing import NamedTuple, Protocol

import numpy as np

from optsweep_core.domain.runs.outcomes import OutcomeRule
from optsweep_core.domain.runs.records import StopReason
from optsweep_core.interrupts import stop_if_asked
from optsweep_core.linalg.arrays import Array
from optsweep_core.optimizers.base import Optimizer
from optsweep_core.optimizers.state import State
from optsweep_core.optimizers.transforms.schedules import Schedule
from optsweep_core.problems.base import UNUSED, Evaluation
from optsweep_core.problems.oracle import BudgetSpent
from optsweep_core.training.budget import Budget
from optsweep_core.training.recorder import Recorder
from optsweep_core.training.within_epochs import PointsWithinEpochs

COLUMNS = 5


class History(NamedTuple):
    """A run at each step from 0 on. Passes and seconds are what it took to get there."""

    steps: Array
    """A budget can end the last one part of the way through."""
    losses: Array
    gradient_norms: Array
    passes: Array
    seconds: Array
    within_epochs: Array
    """A row of those five for each further point. Only the trace has these."""
    stop_reason: StopReason
    weights: Array
    """After the last step."""


@dataclass
class Position:
    """The loop's own part of a snapshot."""

    points: "array[float]" = field(default_factory=lambda: array("d"))
    """The first five columns of a `History`, row after row, with rows read in place of passes."""
    within_epochs: list[tuple[float, ...]] = field(default_factory=list)
    step: float = 0
    already_charged: Evaluation | None = None
    is_spent: bool = False


class Pauses(Protocol):
    """Someone who may want to look at the run between two updates."""

    @property
    def wanted(self) -> bool: ...

    def pause(self) -> None: ...


def train[S: State](
    optimizer: Optimizer[S],
    state: S,
    schedule: Schedule,
    steps: int | None,
    *,
    budget: Budget[S] | None = None,
    stop_by: Callable[[float], OutcomeRule] | None = None,
    recorder: Recorder | None = None,
    position: Position | None = None,
    pauses: Pauses | None = None,
) -> History:
    """Each point is evaluated for the trace. An optimizer that uses that is charged for it.
    One that does not share the record, as under dropout or averaging, gets its own evaluation.

    `stop_by` makes a rule from the first loss, whose tolerance then ends the run. It goes on from
    `position`, which it keeps up to date.
    """
    oracle, problem, at = optimizer.oracle, optimizer.oracle.problem, position or Position()
    clock, norm, shared = oracle.clock, problem.device.norm, optimizer.shares_record
    evaluate = problem.evaluate_for_trace if problem.has_modes else problem.evaluate
    points, within, began = at.points, None, 0.0
    rule: OutcomeRule | None = None

    def pause_within_step(state: S) -> None:
        if pauses and pauses.wanted and state.step_start:
            oracle.seconds += clock() - began
            pauses.pause()
            oracle.seconds -= clock() - began

    if recorder and recorder.every < 1:
        within = PointsWithinEpochs(optimizer, recorder, at.within_epochs)
    if pauses and state.sampler:
        optimizer.after_update.append(pause_within_step)
    while True:
        stop_if_asked()
        here, updates = UNUSED, state.updates
        if state.step_start:  # The run was saved within this step, which has its point already.
            updates = state.step_start[0]
        else:
            if pauses and pauses.wanted:
                pauses.pause()
            weights = optimizer.scored_point(state)
            began = clock()
            here = at.already_charged if shared and at.already_charged else evaluate(weights)
            oracle.record_seconds = clock() - began
            loss, gradient_norm = float(here[0]), float(norm(here[1]))
            points.fromlist([at.step, loss, gradient_norm, oracle.rows_read, oracle.seconds])

            if stop_by is not None and rule is None:
                rule = stop_by(points[1])
            reason = StopReason.STEPS if at.step == steps else None
            if not (isfinite(loss) and isfinite(gradient_norm)):
                reason = StopReason.NON_FINITE
            elif rule is not None and rule.reached(loss):
                reason = StopReason.TOLERANCE
            elif budget is not None and (at.is_spent or not oracle.rows_left):
                reason = StopReason.PASSES
            if recorder is not None:
                recorder.visit(at.step, weights, reason)
            if reason is not None:
                return history_at(at, problem.n_samples, reason, problem.device.get(weights))

        began = clock()
        if within is not None:
            within.begin(int(at.step), updates, state, began)
        try:
            if not shared:
                here = UNUSED  # This frees its gradient, which is as large as the model.
            if optimizer.uses_evaluation and not state.step_start:
                if not shared:
                    here = at.already_charged or oracle.evaluate(state.weights)
                elif at.already_charged is None:
                    oracle.charge_record()
            at.already_charged = optimizer.step(state, here, schedule)
            oracle.seconds += clock() - began
            # A search that has converged spends nothing more, and so would never end.
            at.step, at.is_spent = at.step + 1, oracle.rows_read == points[-2]
        except BudgetSpent:
            assert budget is not None
            budget.roll_back(state)
            at.already_charged, at.is_spent, state.step_start = None, True, None
            if state.updates == updates:  # The same point is taken again, now as the last.
                oracle.seconds = points[-1]
                del points[-COLUMNS:]
            else:
                oracle.seconds += clock() - began
                at.step += (state.updates - updates) / optimizer.step_plan().updates


def history_at(at: Position, n_samples: int, reason: StopReason, weights: Array) -> History:
    table = np.array(at.points).reshape(-1, COLUMNS)
    further = np.reshape([p for p in at.within_epochs if p[0] != at.step], (-1, COLUMNS))
    for part in (table, further):
        part[:, 3] /= n_samples
    steps, losses, norms, passes, seconds = table.T
    return History(steps, losses, norms, passes, seconds, further, reason, weights)
