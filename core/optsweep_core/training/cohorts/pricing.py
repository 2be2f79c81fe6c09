"""A run in a cohort has no time of its own. Its work is priced from a bounded sample, run alone."""

import math
import time
from typing import NamedTuple

import numpy as np

from optsweep_core.devices.base import Vector
from optsweep_core.domain.runs.records import RunInput
from optsweep_core.models.instance import Instance
from optsweep_core.optimizers.transforms.schedules import schedule_of
from optsweep_core.problems.base import Objective
from optsweep_core.training.budget import Budget
from optsweep_core.training.cohorts.sharing import TRIAL_RUNS, stacks_rightly
from optsweep_core.training.loop import History, train
from optsweep_core.training.run import OptimizerClass, open_oracle, recorded_steps, resolve

# The sample's length. A class of torch's or a plug-in may do costly work only now and then.
SAMPLE_SECONDS, IRREGULAR_SAMPLE_SECONDS, LONGEST_EPOCH_SECONDS = 0.002, 0.1, 0.05
FIRST_UPDATES, FEWEST_STEPS = 8, 2
# A sample that overflowed or converged would end early, or meet numbers of another speed.
SAMPLE_RATE = 1e-9
# A user's model is only mapped if it is quick, since nothing else bounds its activations.
SLOWEST_MAPPED_SECONDS, LARGEST_MAPPED_MODEL, TIMED_RUNS = 0.005, 10**6, 8


class Price(NamedTuple):
    """What one such run costs alone."""

    pass_seconds: float
    """As its result would report them."""
    real_seconds: float
    """Of the whole run, with its records, however they are reported."""
    updates: int
    parameters: int


def price(given: RunInput, kind: OptimizerClass, instance: Instance) -> Price | None:
    """None if runs on this problem cannot step together, or would gain nothing by it."""
    settings, rate, fields = resolve(given.factors, kind, instance)
    reduced = fields["effective_engine"] == "reduced"
    first = kind(open_oracle(kind, instance, reduced=reduced), settings)
    problem, plan = first.oracle.problem, first.step_plan()
    if not problem.stacks or (
        instance.model.runs_users_code and not _can_be_mapped(problem, settings.batch_size)
    ):
        return None

    def sample(steps: int | None, passes: float | None = None) -> tuple[History, float]:
        oracle = open_oracle(kind, instance, reduced=reduced)
        optimizer, gentle = kind(oracle, settings), rate if kind.info.plugin else SAMPLE_RATE * rate
        state = optimizer.start(problem.device.put(problem.start.copy()), gentle)
        schedule = schedule_of(settings.recipe, gentle, optimizer.total_updates())
        budget = Budget(optimizer, state, passes) if passes else None
        began = time.perf_counter()
        return train(optimizer, state, schedule, steps, budget=budget), time.perf_counter() - began

    steps, updates = recorded_steps(kind, settings), first.total_updates()
    enough = SAMPLE_SECONDS if kind.stackable else IRREGULAR_SAMPLE_SECONDS
    if plan.updates > 4 * FIRST_UPDATES:
        # Two parts of an epoch tell the cost of an update from that of the shuffle.
        short, _ = sample(None, share := FIRST_UPDATES * plan.size / plan.rows)
        while share < 0.25:
            longer, _ = sample(None, share := 4 * share)
            if (more := longer.seconds[-1] - short.seconds[-1]) > LONGEST_EPOCH_SECONDS:
                slope = more / (longer.passes[-1] - short.passes[-1])
                seconds = slope + max(short.seconds[-1] - slope * short.passes[-1], 0)
                return Price(seconds, seconds * steps, updates, len(problem.start))

    count = min(FEWEST_STEPS, math.ceil(steps))
    history, real = sample(count)
    if real < enough / 2 and count < steps:
        history, real = sample(min(math.ceil(count * enough / real), math.ceil(steps)))
    seconds, passes = np.diff(history.seconds), np.diff(history.passes)
    if not passes.any():
        return None
    # The first step may set things up.
    seconds, passes = (part[int(passes[1:].any()) :] for part in (seconds, passes))
    typical = np.median(seconds / passes) if kind.stackable else seconds.sum() / passes.sum()
    return Price(
        float(typical), real / len(history.steps) * (steps + 1), updates, len(problem.start)
    )


def _can_be_mapped(problem: Objective, batch_size: int | None) -> bool:
    is_small = len(problem.start) <= LARGEST_MAPPED_MODEL
    return is_small and _is_quicker(problem, batch_size) and stacks_rightly(problem)


def _is_quicker(problem: Objective, batch_size: int | None) -> bool:
    device, start = problem.device, problem.start
    chosen = device.put(np.arange(batch_size)) if batch_size else None

    def seconds(weights: Vector) -> float:
        began = device.clock()
        if batch_size:
            problem.evaluate_batch(weights, chosen, batch_size)
        else:
            problem.evaluate(weights)
        return device.clock() - began

    alone = min(seconds(device.put(start.copy())) for _ in range(TRIAL_RUNS))
    if alone > SLOWEST_MAPPED_SECONDS:
        return False
    stack = device.put(np.tile(start, (TIMED_RUNS, 1)))
    return min(seconds(stack) for _ in range(TRIAL_RUNS)) < TIMED_RUNS * alone
