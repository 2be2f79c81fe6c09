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
from optsweep_core.optimizers.base import Optimizer, Schedule
from optsweep_core.optimizers.state import State
from optsweep_core.problems.base import UNUSED
from optsweep_core.training.recorder import Recorder


class History(NamedTuple):
    """A run at each step from 0 on. Passes and seconds are what it took to get there."""

    losses: Array
    gradient_norms: Array
    passes: Array
    seconds: Array
    stop_reason: StopReason
    weights: Array
    """After the last step."""


def train[S: State](
    optimizer: Optimizer[S],
    state: S,
    schedule: Schedule,
    steps: int,
    *,
    stop_by: Callable[[float], OutcomeRule] | None = None,
    recorder: Recorder | None = None,
) -> History:
    """Each point is evaluated for the trace. An optimizer that uses that is charged for it.
    If the problem has modes, the trace sees eval mode and the optimizer gets its own evaluation.

    `stop_by` makes a rule from the first loss, whose tolerance then ends the run.
    """
    oracle, problem = optimizer.oracle, optimizer.oracle.problem
    clock, norm, has_modes = oracle.clock, problem.device.norm, problem.has_modes
    evaluate = problem.evaluate_for_trace if has_modes else problem.evaluate
    points, already_charged = array("d"), None
    rule: OutcomeRule | None = None
    for step in range(steps + 1):
        stop_if_asked()
        weights = optimizer.scored_point(state)
        began = clock()
        here = evaluate(weights) if has_modes else already_charged or evaluate(weights)
        oracle.record_seconds = clock() - began
        loss, gradient_norm = float(here[0]), float(norm(here[1]))
        points.fromlist([loss, gradient_norm, oracle.rows_read, oracle.seconds])

        if stop_by is not None and rule is None:
            rule = stop_by(loss)
        reason = StopReason.STEPS if step == steps else None
        if not (isfinite(loss) and isfinite(gradient_norm)):
            reason = StopReason.NON_FINITE
        elif rule is not None and rule.reached(loss):
            reason = StopReason.TOLERANCE
        if recorder is not None:
            recorder.visit(step, weights, reason)
        if reason is not None:
            break

        began = clock()
        if has_modes:
            here = UNUSED  # This frees its gradient, which is as large as the model.
            if optimizer.uses_evaluation:
                here = already_charged or oracle.evaluate(state.weights)
        elif optimizer.uses_evaluation and already_charged is None:
            oracle.charge_record()
        already_charged = optimizer.step(state, here, schedule)
        oracle.seconds += clock() - began
        del here
    assert reason is not None
    losses, gradient_norms, rows_read, elapsed = np.frombuffer(points).reshape(-1, 4).T
    passes = rows_read / problem.n_samples
    return History(losses, gradient_norms, passes, elapsed, reason, problem.device.get(weights))
