"""Which runs can step together, and still end where they would alone."""

import sys
from collections.abc import Hashable
from operator import attrgetter

import numpy as np

from optsweep_core.domain.runs.records import RunInput
from optsweep_core.domain.specs.factors import PACE_FACTORS
from optsweep_core.problems.base import Objective
from optsweep_core.problems.generators import generator_states
from optsweep_core.training.run import OptimizerClass

TRIAL_RUNS = 3
_pace_of = attrgetter(*PACE_FACTORS)


class CannotShare(Exception):
    """These runs are sound, but each must run alone."""


def may_share(given: RunInput, kind: OptimizerClass) -> bool:
    """As far as can be told without the problem.

    `engine: rows` asks for a measured time. A recorded metric may look into one run's optimizer.
    """
    factors = given.factors
    is_watched = factors.engine == "rows" or given.record or (given.record_every or 1) < 1
    can_follow = kind.shares_gradients and (kind.fixed_cost or not factors.passes)
    return not is_watched and (kind.stackable or can_follow)


def cohort_key(given: RunInput) -> Hashable:
    """Runs on one problem can share a cohort if they have the same key."""
    options = given.factors.optimizer_options.values()
    return _pace_of(given.factors), *(float if type(one) is float else one for one in options)


def stacks_rightly(problem: Objective) -> bool:
    """Whether a user's model gives several points together what it gives each of them alone."""
    start, device = problem.start, problem.device
    moves = np.random.default_rng(0).normal(0, 0.01, (TRIAL_RUNS, len(start))).astype(start.dtype)
    points = device.put(start + moves)
    together = [device.get(part) for part in problem.evaluate_for_trace(points)]
    precision = 1e3 * np.finfo(start.dtype).eps
    for point, loss, gradient in zip(points, *together, strict=True):
        own_loss, own = problem.evaluate_for_trace(point)
        error, size = np.abs(gradient - device.get(own)).max(), np.abs(gradient).max()
        if not (error <= precision * size and abs(loss - float(own_loss)) <= precision * abs(loss)):
            return False
    return True


class DrawWatch:
    """Users' code may draw from the global generators. Runs that did would change each other."""

    def __init__(self, kind: OptimizerClass, problem: Objective) -> None:
        self._states = self._read() if kind.info.plugin or problem.seeds_generators else None

    def check(self) -> None:
        if self._states is not None and self._states != self._read():
            raise CannotShare("A plug-in draws random numbers")

    def _read(self) -> object:
        torch = sys.modules["torch"]
        states = [torch.get_rng_state()]
        states += [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []
        return generator_states(), [state.numpy().tobytes() for state in states]
