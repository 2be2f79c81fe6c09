"""Gradient descent and its accelerations. Those that torch has give its iterates."""

import math
from dataclasses import dataclass
from functools import partial

from optsweep_core.devices.base import Number, Vector
from optsweep_core.domain.components import OptimizerInfo
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.options import WEIGHT_DECAY, decay, is_used, switch
from optsweep_core.domain.specs.grid import Method
from optsweep_core.domain.values import Rule
from optsweep_core.models.base import Model
from optsweep_core.optimizers.base import Options, RunSettings, UpdateRule
from optsweep_core.optimizers.row_steps import Estimator, RowSteps
from optsweep_core.optimizers.state import State
from optsweep_core.optimizers.theory import Constants
from optsweep_core.optimizers.transforms.schedules import Schedule
from optsweep_core.optimizers.work import Evaluate
from optsweep_core.problems.base import Evaluation
from optsweep_core.problems.oracle import Oracle

# Larger batches are quicker through the full pass, which takes four rows at once.
LARGEST_COMPILED_BATCH = 128
# Tuned heavy ball lies within 1/κ of its limit, so past this κ rounding would tip it over.
LARGEST_TUNED_CONDITION = 1e12
# More momentum than this is safe only where theory says so.
CAUTIOUS_BETA = 0.9
BETA = Rule(type="float", description="The momentum; auto is from L and μ", ge=0, lt=1, auto=True)

_accelerated = partial(
    OptimizerInfo, family="accelerated", memory="O(d)", cost_per_step="1 pass", tuned=True
)


def _root_of_ratio(constants: Constants) -> float:
    """√(μ/L)."""
    ratio = constants.strong_convexity / constants.smoothness if constants.smoothness else 1.0
    return math.sqrt(min(max(ratio, 1 / LARGEST_TUNED_CONDITION), 1.0))


def _tuned_beta(options: Options, constants: Constants, power: int) -> float:
    """The β that is given, or else this power of (√L − √μ)/(√L + √μ)."""
    if options["beta"] is not None:
        return float(options["beta"])
    root = _root_of_ratio(constants)
    tuned = ((1 - root) / (1 + root)) ** power
    return tuned if constants.quadratic else min(tuned, CAUTIOUS_BETA)


def _edge(beta: float, *, looks_ahead: bool = False) -> float:
    """ηL < 2(1 + β), which a gradient from the look-ahead point lowers by 1 + 2β."""
    return 2 * (1 + beta) / (1 + 2 * beta if looks_ahead else 1)


class SGD(UpdateRule[State]):
    """θ⁺ = θ − η∇f(θ)."""

    info = OptimizerInfo(
        name="sgd",
        family="gradient descent",
        description="Steps against the gradient, of all rows or of a batch",
        memory="O(1)",
        cost_per_step="1 pass",
        tuned=True,
    )
    rotation_invariant = stackable = True
    palette_place = 0

    @classmethod
    def edge(cls, options: Options, beta: float | None) -> float | None:
        return _edge(0.0)

    def __init__(self, oracle: Oracle, settings: RunSettings) -> None:
        super().__init__(oracle, settings)
        self._row_steps = None
        # The kernel never forms a batch's whole gradient, and so cannot clip it.
        size = None if settings.recipe.clip_norm else settings.batch_size
        if size is not None and (size <= LARGEST_COMPILED_BATCH or oracle.problem.is_sparse):
            self._row_steps = RowSteps.where_compiled(self, Estimator(), size)

    def initial_state(self, weights: Vector, rate: Number) -> State:
        return State(weights)

    def update(self, state: State, here: Evaluation, rate: Number, evaluate: Evaluate) -> None:
        self.device.add(state.weights, -rate, here[1])

    def epoch(self, state: State, schedule: Schedule, size: int, done: int) -> None:
        if self._row_steps is None:
            super().epoch(state, schedule, size, done)
            return
        assert state.sampler is not None
        shuffle = state.sampler.permutation(self.oracle.problem.n_samples)
        self._row_steps.take(state, shuffle[done * size :], schedule)


@dataclass
class MomentumState(State):
    velocity: Vector


class _Accelerated(UpdateRule[MomentumState]):
    rotation_invariant = stackable = True

    def initial_state(self, weights: Vector, rate: Number) -> MomentumState:
        return MomentumState(weights, self.device.xp.zeros_like(weights))


class Momentum(_Accelerated):
    """v⁺ = βv + (1 − dampening)∇f(θ), from v = ∇f; θ⁺ = θ − ηv⁺, or θ − η(∇f + βv⁺)."""

    info = _accelerated(
        name="momentum",
        description="SGD with a running sum of gradients, as torch.optim.SGD keeps it",
        options={
            "momentum": decay(0.9, "The share of the sum that is kept"),
            "dampening": decay(0.0, "The share of each new gradient that is left out"),
            "nesterov": switch(False, "Torch's variant, whose iterate is the look-ahead point"),
            **WEIGHT_DECAY,
        },
    )
    palette_place = 1

    @classmethod
    def momentum(cls, options: Options, constants: Constants) -> float:
        return float(options["momentum"])

    @classmethod
    def edge(cls, options: Options, beta: float | None) -> float | None:
        admitted: float = 1 - cls._dampening(options, beta)
        return _edge(beta or 0.0, looks_ahead=options["nesterov"]) / admitted

    @classmethod
    def check(cls, method: Method, model: type[Model], device: str) -> None:
        if method.optimizer_options["nesterov"] and method.optimizer_options["dampening"]:
            cause = "Nesterov's momentum is not defined with dampening"
            raise Invalid(cause, field="optimizer.dampening", fix="Remove one of the two")

    @staticmethod
    def _dampening(options: Options, beta: Number) -> Number:
        """As in torch, there is none without momentum."""
        return options["dampening"] * (beta > 0)

    def __init__(self, oracle: Oracle, settings: RunSettings) -> None:
        super().__init__(oracle, settings)
        self._admitted = 1 - self._dampening(self.options, settings.beta)
        self._decays = is_used(self.options["weight_decay"])

    def update(
        self, state: MomentumState, here: Evaluation, rate: Number, evaluate: Evaluate
    ) -> None:
        gradient, beta, velocity = here[1], self.settings.beta, state.velocity
        if self._decays:
            self.device.add(gradient, self.options["weight_decay"], state.weights)
        self.device.scale(velocity, beta)
        self.device.add(velocity, self._admitted if state.updates else 1.0, gradient)
        if self.options["nesterov"]:
            self.device.add(gradient, beta, velocity)
        self.device.add(state.weights, -rate, gradient if self.options["nesterov"] else velocity)


class HeavyBall(_Accelerated):
    """θ⁺ = θ − η∇f(θ) + β(θ − θ⁻) (Polyak, 1964). The velocity is the last move."""

    info = _accelerated(
        name="heavy_ball",
        description="Polyak's method: a gradient step plus β times the last move",
        options={"beta": BETA},
    )

    @classmethod
    def momentum(cls, options: Options, constants: Constants) -> float:
        return _tuned_beta(options, constants, power=2)

    @classmethod
    def auto_rate(cls, options: Options, constants: Constants) -> float:
        if options["beta"] is None and constants.quadratic and constants.give_a_rate:
            return 4 / (constants.smoothness * (1 + _root_of_ratio(constants)) ** 2)
        return super().auto_rate(options, constants)

    @classmethod
    def edge(cls, options: Options, beta: float | None) -> float | None:
        return _edge(beta or 0.0)

    def update(
        self, state: MomentumState, here: Evaluation, rate: Number, evaluate: Evaluate
    ) -> None:
        self.device.scale(state.velocity, self.settings.beta)
        self.device.add(state.velocity, -rate, here[1])
        state.weights += state.velocity


class Nesterov(_Accelerated):
    """ζ = θ + β(θ − θ⁻); θ⁺ = ζ − η∇f(ζ) (Nesterov, 1983). The iterate is θ, never ζ."""

    info = _accelerated(
        name="nesterov",
        description="Moves on by β times the last move, and takes the gradient step from there",
        options={
            "beta": BETA,
            "schedule": Rule(
                type="word",
                default="constant",
                description="Convex takes β = t/(t + 3)",
                choices=("constant", "convex"),
            ),
        },
    )
    evaluates_by_itself = True

    @classmethod
    def momentum(cls, options: Options, constants: Constants) -> float | None:
        return None if options["schedule"] == "convex" else _tuned_beta(options, constants, power=1)

    @classmethod
    def edge(cls, options: Options, beta: float | None) -> float | None:
        return None if beta is None else _edge(beta, looks_ahead=True)

    @classmethod
    def check(cls, method: Method, model: type[Model], device: str) -> None:
        if method.optimizer_options["schedule"] != "convex":
            return
        if method.optimizer_options["beta"] is not None:
            cause = "the convex schedule sets β itself"
            raise Invalid(cause, field="optimizer.beta", fix="Give each its own nesterov entry")
        if method.batch_size is not None and method.lr is None:
            cause = "no step is safe for the convex schedule with batches, whose noise it piles up"
            raise Invalid(cause, field="lr", fix="Give a rate, or use the constant schedule")

    def update(
        self, state: MomentumState, here: Evaluation, rate: Number, evaluate: Evaluate
    ) -> None:
        t, beta = max(state.updates - 1, 0), self.settings.beta
        self.device.scale(state.velocity, t / (t + 3) if beta is None else beta)
        _, gradient = evaluate(state.weights + state.velocity)
        self.device.add(state.velocity, -rate, gradient)
        state.weights += state.velocity


FAMILY = (SGD, Momentum, HeavyBall, Nesterov)
