"""The one training loop. The clock runs only while the optimizer works."""

from array import array
from collections.abc import Callable
from math import isfinite
from typing import NamedTuple

import numpy as np

from optsweep_core.domain.runs.outcomes import OutcomeRule
from optsweep_core.domain.runs.records import StopReason
from optsweep_core.interrupts import stop_if_asked
from optsweep_core.linalg.arrays import Array
from optsweep_core.optimizers.base import Optimizer
from optsweep_core.optimizers.state import State
from optsweep_core.optimizers.transforms.schedules import Schedule
from optsweep_core.problems.base import UNUSED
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


def train[S: State](
    optimizer: Optimizer[S],
    state: S,
    schedule: Schedule,
    steps: int | None,
    *,
    budget: Budget[S] | None = None,
    stop_by: Callable[[float], OutcomeRule] | None = None,
    recorder: Recorder | None = None,
) -> History:
    """Each point is evaluated for the trace. An optimizer that uses that is charged for it.
    One that does not share the record, as under dropout or averaging, gets its own evaluation.

    `stop_by` makes a rule from the first loss, whose tolerance then ends the run.
    """
    oracle, problem = optimizer.oracle, optimizer.oracle.problem
    clock, norm, shared = oracle.clock, problem.device.norm, optimizer.shares_record
    evaluate = problem.evaluate_for_trace if problem.has_modes else problem.evaluate
    within = PointsWithinEpochs(optimizer, recorder) if recorder and recorder.every < 1 else None
    points, already_charged, is_spent = array("d"), None, False
    rule: OutcomeRule | None = None
    step: float = 0
    while True:
        stop_if_asked()
        weights = optimizer.scored_point(state)
        began = clock()
        here = already_charged if shared and already_charged else evaluate(weights)
        oracle.record_seconds = clock() - began
        loss, gradient_norm = float(here[0]), float(norm(here[1]))
        points.fromlist([step, loss, gradient_norm, oracle.rows_read, oracle.seconds])

        if stop_by is not None and rule is None:
            rule = stop_by(loss)
        reason = StopReason.STEPS if step == steps else None
        if not (isfinite(loss) and isfinite(gradient_norm)):
            reason = StopReason.NON_FINITE
        elif rule is not None and rule.reached(loss):
            reason = StopReason.TOLERANCE
        elif budget is not None and (is_spent or not oracle.rows_left):
            reason = StopReason.PASSES
        if recorder is not None:
            recorder.visit(step, weights, reason)
        if reason is not None:
            break

        began, updates, rows_read = clock(), state.updates, oracle.rows_read
        if within is not None:
            within.begin(int(step), state, began)
        try:
            if not shared:
                here = UNUSED  # This frees its gradient, which is as large as the model.
                if optimizer.uses_evaluation:
                    here = already_charged or oracle.evaluate(state.weights)
            elif optimizer.uses_evaluation and already_charged is None:
                oracle.charge_record()
            already_charged = optimizer.step(state, here, schedule)
            oracle.seconds += clock() - began
            # A search that has converged spends nothing more, and so would never end.
            step, is_spent = step + 1, oracle.rows_read == rows_read
        except BudgetSpent:
            assert budget is not None
            budget.roll_back(state)
            already_charged, is_spent = None, True
            if state.updates == updates:  # The same point is taken again, now as the last.
                oracle.seconds = points[-1]
                del points[-COLUMNS:]
            else:
                oracle.seconds += clock() - began
                step += (state.updates - updates) / optimizer.step_plan().updates
        del here

    table = np.frombuffer(points).reshape(-1, COLUMNS)
    further = np.reshape([p for p in within.points if p[0] < step] if within else [], (-1, COLUMNS))
    for part in (table, further):
        part[:, 3] /= problem.n_samples
    numbers, losses, norms, passes, seconds = table.T
    last = problem.device.get(weights)
    return History(numbers, losses, norms, passes, seconds, further, reason, last)
