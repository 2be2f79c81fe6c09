"""L-BFGS, with the iterates, options and stopping rules of torch.optim.LBFGS."""

__lazy_modules__ = ["optsweep_core.kernels.two_loop"]

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from optsweep_core.devices.base import Number
from optsweep_core.domain.components import OptimizerInfo
from optsweep_core.domain.options import amount
from optsweep_core.domain.values import Rule
from optsweep_core.kernels.two_loop import next_direction
from optsweep_core.linalg.arrays import Array
from optsweep_core.optimizers.base import Options, RunSize, Transform, UpdateRule
from optsweep_core.optimizers.state import State
from optsweep_core.optimizers.torch_adapter import TorchOptimizer, TorchState
from optsweep_core.optimizers.work import Evaluate
from optsweep_core.problems.base import Evaluation
from optsweep_core.problems.line_search import SEARCHES, TRIALS, LineSearch

_count = partial(Rule, type="int", ge=1, le=1_000_000)
_described = partial(
    OptimizerInfo,
    family="quasi-Newton",
    default_lr=1.0,
    batches="never",
    memory="O(d × history_size)",
    cost_per_step="up to max_eval passes",
    options={
        "max_iter": _count(default=20, description="Iterations in a step"),
        "max_eval": _count(
            description="Evaluations in a step; auto is 1.25 × max_iter, with room for a search",
            auto=True,
        ),
        "tolerance_grad": amount(1e-7, "A step ends once no gradient entry is larger"),
        "tolerance_change": amount(1e-9, "A step ends once the loss or the weights move less"),
        "history_size": _count(default=100, description="Pairs of moves and gradient changes"),
        "line_search_fn": Rule(
            type="word", description="Auto is no search", choices=("strong_wolfe",), auto=True
        ),
    },
)


def _evaluation_budget(options: Options) -> int:
    """The most evaluations in a step.

    Torch's default leaves a search no trial when max_iter is small, and so never moves.
    """
    usual = options["max_iter"] * 5 // 4
    return int(options["max_eval"] or (max(usual, TRIALS) if options["line_search_fn"] else usual))


def _most_pairs(options: Options, steps: int) -> int:
    return int(min(options["history_size"], options["max_iter"] * steps))


class _LimitedMemory[S: State](UpdateRule[S]):
    """What our implementation and torch's have in common."""

    palette_place = 3
    fixed_cost = False

    @classmethod
    def why_not(cls, transform: Transform, options: Options) -> str | None:
        if transform == "schedule" and options["line_search_fn"]:
            return SEARCHES
        return super().why_not(transform, options)

    def _limits(self) -> tuple[int, int]:
        """The most iterations and evaluations of this step, which ends within the run's budget."""
        iterations, evaluations = self.options["max_iter"], _evaluation_budget(self.options)
        left = self.oracle.rows_left / self.oracle.problem.n_samples
        # The first evaluation is paid for already, and a search may go one past its limit.
        if self.options["line_search_fn"]:
            return iterations, int(min(evaluations, max(left, 1)))
        return int(min(iterations, left + 1)), evaluations

    @classmethod
    def passes_per_step(cls, options: Options) -> float:
        budget = _evaluation_budget(options)
        return budget if options["line_search_fn"] else min(budget, int(options["max_iter"]))

    @classmethod
    def extra_vectors(cls, options: Options, size: RunSize) -> int:
        return 2 * _most_pairs(options, size.steps)


@dataclass
class HistoryState(State):
    history: Array
    """A ring of pairs: a move, and the change of gradient that it caused."""
    inverse_curvatures: Array
    direction: Array
    last_gradient: Array
    stored: int = 0
    """How many pairs have ever been stored."""
    scale: float = 1.0
    """Of the initial matrix."""
    length: float | None = None
    """Of the last step along `direction`."""

    def size_in_bytes(self) -> int:
        return int(self.history[: self.stored].nbytes + 2 * self.direction.nbytes)


class LBFGS(_LimitedMemory[HistoryState]):
    """Up to `max_iter` iterations a step, each along −H∇f (Liu and Nocedal, 1989)."""

    info = _described(
        name="lbfgs",
        description="Limited-memory BFGS: the iterates of torch.optim.LBFGS, compiled",
        tuned=True,
    )
    # Its few tests on single entries are made in the weights' own coordinates.
    rotation_invariant = True
    keeps_to_host = True

    def initial_state(self, weights: Array, rate: Number) -> HistoryState:
        pairs = _most_pairs(self.options, self.settings.steps)
        history = np.zeros((pairs, 2, len(weights)), weights.dtype)
        zeros = partial(np.zeros_like, weights)
        return HistoryState(weights, history, np.zeros(pairs), zeros(), zeros())

    def update(
        self, state: HistoryState, here: Evaluation, rate: Number, evaluate: Evaluate
    ) -> None:
        options, direction, norm = self.options, state.direction, self.device.norm
        least_change, (iterations, budget) = options["tolerance_change"], self._limits()
        (loss, gradient), evaluations = here, 1
        for iteration in range(1, iterations + 1):
            if self._all_within(gradient, norm(gradient), options["tolerance_grad"]):
                return
            state.stored, state.scale, slope, reach = next_direction(
                state.history,
                state.inverse_curvatures,
                state.stored,
                state.scale,
                state.length or 0.0,
                direction,
                state.last_gradient,
                gradient,
            )
            state.length = self._first_length(gradient, rate) if state.length is None else rate
            if slope > -least_change:
                return
            last_loss = loss
            if options["line_search_fn"]:
                search = LineSearch(self.oracle, state.weights, (loss, gradient), direction)
                found = search.strong_wolfe(state.length, budget - evaluations)
                state.length, loss, _, gradient = found
                evaluations += search.evaluations
            self.device.add(state.weights, state.length, direction)
            if iteration == iterations:
                return
            if not options["line_search_fn"]:
                loss, gradient = evaluate(state.weights)
                evaluations += 1
            if (
                evaluations >= budget
                or abs(loss - last_loss) < least_change
                or not state.length
                or self._all_within(direction, reach, least_change / state.length)
            ):
                return

    def _first_length(self, gradient: Array, rate: float) -> float:
        return rate / max(float(np.abs(self.oracle.as_weights(gradient)).sum()), 1.0)

    def _all_within(self, vector: Array, norm: float, limit: float) -> bool:
        """Whether no entry is above the limit. The norm nearly always settles that."""
        if not norm <= limit * math.sqrt(len(vector)):
            return False
        return norm <= limit or bool(np.abs(self.oracle.as_weights(vector)).max() <= limit)


class TorchLBFGS(_LimitedMemory[TorchState], TorchOptimizer):
    info = _described(name="torch_lbfgs", description="torch.optim.LBFGS itself")
    torch_name = "LBFGS"
    shares_gradients = False

    @classmethod
    def arguments(cls, options: Options) -> dict[str, Any]:
        return {**options, "max_eval": _evaluation_budget(options)}

    def call_step(self, state: TorchState, here: Evaluation, evaluate: Evaluate) -> None:
        # Its first call of the closure comes before it moves, and so needs no new evaluation.
        ready, (group,) = [here], state.optimizer.param_groups
        group["max_iter"], group["max_eval"] = self._limits()

        def closure() -> Any:
            return self.closure_result(state, ready.pop() if ready else evaluate(state.weights))

        state.optimizer.step(closure)


FAMILY = (LBFGS, TorchLBFGS)
