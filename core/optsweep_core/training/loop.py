"""The one training loop. The clock runs only while the optimizer works."""

from array import array
from collections.abc import Callable
from math import isfinite
from typing import NamedTuple

import numpy as np

from optsweep_core.data.arrays import Array
from optsweep_core.domain.outcomes import Yardstick
from optsweep_core.domain.runs import StopReason
from optsweep_core.training.optimizers.base import Optimizer


class Record(NamedTuple):
    """A run at each step from 0 on. Passes and seconds are what it took to get there."""

    losses: Array
    gradient_norms: Array
    passes: Array
    seconds: Array
    stop_reason: StopReason
    weights: Array
    """After the last step."""


def train(
    optimizer: Optimizer, steps: int, stop_by: Callable[[float], Yardstick] | None = None
) -> Record:
    """Each point is evaluated for the record. An optimizer that uses that evaluation pays for it.

    `stop_by` makes a yardstick from the first loss, whose tolerance ends the run.
    """
    oracle, problem = optimizer.oracle, optimizer.oracle.problem
    clock, norm, evaluate = oracle.clock, problem.device.norm, problem.evaluate
    points, reason, paid_for = array("d"), StopReason.STEPS, None
    yardstick: Yardstick | None = None
    for remaining in range(steps, -1, -1):
        oracle.checkpoint()
        weights = optimizer.answer()
        began = clock()
        here = paid_for or evaluate(weights)
        oracle.record_seconds = clock() - began
        loss, gradient_norm = float(here[0]), float(norm(here[1]))
        points.fromlist([loss, gradient_norm, oracle.rows_read, oracle.seconds])
        if not (isfinite(loss) and isfinite(gradient_norm)):
            reason = StopReason.NON_FINITE
            break
        if stop_by is not None:
            yardstick = yardstick or stop_by(loss)
            if yardstick.reached(np.float64(loss)):
                reason = StopReason.TOLERANCE
                break
        if not remaining:
            break
        if paid_for is None and optimizer.uses_evaluation:
            oracle.charge_pass(oracle.record_seconds)
        began = clock()
        paid_for = optimizer.step(here)
        oracle.seconds += clock() - began
    losses, gradient_norms, rows_read, elapsed = np.frombuffer(points).reshape(-1, 4).T
    passes = rows_read / problem.n_samples
    return Record(losses, gradient_norms, passes, elapsed, reason, problem.device.get(weights))
