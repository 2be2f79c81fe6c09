"""Methods that scale each coordinate. Names and defaults are torch's; pairs are split in two."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from optsweep_core.devices.base import Number, Vector
from optsweep_core.domain.components import OptimizerInfo
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.options import WEIGHT_DECAY, amount, decay, is_used, switch
from optsweep_core.domain.specs.grid import Method
from optsweep_core.domain.values import Rule
from optsweep_core.models.base import Model
from optsweep_core.optimizers.base import Options, RunSettings, Transform, UpdateRule
from optsweep_core.optimizers.state import State
from optsweep_core.optimizers.theory import Constants, descent_rate
from optsweep_core.optimizers.torch_adapter import TorchOptimizer, TorchState
from optsweep_core.optimizers.work import Evaluate
from optsweep_core.problems.base import Evaluation
from optsweep_core.problems.oracle import Oracle


def _eps(default: float) -> dict[str, Rule]:
    return {"eps": amount(default, "Keeps the divisor from zero")}


MOMENTS = {
    "beta1": decay(0.9, "Decay of the mean gradient"),
    "beta2": decay(0.999, "Decay of the mean square"),
    **_eps(1e-8),
    **WEIGHT_DECAY,
}
AMSGRAD = {"amsgrad": switch(False, "Divide by the largest mean square so far")}
DECOUPLED = {"decoupled_weight_decay": switch(False, "Shrink the weights as AdamW does")}

_adaptive = partial(OptimizerInfo, family="adaptive", memory="O(d)", cost_per_step="1 pass")


@dataclass
class AdamState(State):
    mean: Vector
    square: Vector
    peak: Vector | None
    """The largest mean square so far, under AMSGrad."""


class Adam(UpdateRule[AdamState]):
    """θ⁺ = θ − η·m/(√v + ε), with m and v unbiased means of ∇f and ∇f² (Kingma and Ba, 2015)."""

    info = _adaptive(
        name="adam",
        description="The mean gradient over the root of its mean square",
        options=MOMENTS | AMSGRAD | DECOUPLED,
        default_lr=1e-3,
        tuned=True,
    )
    stackable = preconditions = True
    palette_place: ClassVar[int | None] = 2

    @classmethod
    def edge(cls, options: Options, beta: float | None) -> float | None:
        """That of heavy ball, whose gradient counts 1 − β₁ here (Cohen and others, 2022)."""
        if options["weight_decay"] and not options.get("decoupled_weight_decay", True):
            return None
        return float(2 * (1 + options["beta1"]) / (1 - options["beta1"]))

    def __init__(self, oracle: Oracle, settings: RunSettings) -> None:
        super().__init__(oracle, settings)
        self._decays = is_used(self.options["weight_decay"])

    def initial_state(self, weights: Vector, rate: Number) -> AdamState:
        zeros = partial(self.device.xp.zeros_like, weights)
        return AdamState(weights, zeros(), zeros(), zeros() if self.options["amsgrad"] else None)

    def update(self, state: AdamState, here: Evaluation, rate: Number, evaluate: Evaluate) -> None:
        gradient, options, square = here[1], self.options, state.square
        add, scale, xp = self.device.add, self.device.scale, self.device.xp
        beta1, beta2, t = options["beta1"], options["beta2"], state.updates + 1
        if self._decays and options.get("decoupled_weight_decay", True):
            scale(state.weights, 1 - rate * options["weight_decay"])
        elif self._decays:
            add(gradient, options["weight_decay"], state.weights)
        scale(state.mean, beta1)
        add(state.mean, 1 - beta1, gradient)
        # The gradient's memory serves for the rest, since a large new vector would cost more.
        scratch = gradient
        scale(square, beta2)
        add(square, 1 - beta2, xp.square(gradient, out=scratch))
        if state.peak is not None:
            square = xp.maximum(state.peak, square, out=state.peak)
        root = (1 - beta2**t) ** 0.5
        xp.sqrt(square, out=scratch)
        scratch += options["eps"] * root
        xp.divide(state.mean, scratch, out=scratch)
        add(state.weights, -rate * root / (1 - beta1**t), scratch)

    def preconditioner(self, state: AdamState) -> Vector:
        square = state.square if state.peak is None else state.peak
        unbiased = 1 - self.options["beta2"] ** state.updates
        return (square / unbiased) ** 0.5 + self.options["eps"] if state.updates else None


class AdamW(Adam):
    """Its weight decay is always decoupled (Loshchilov and Hutter, 2019)."""

    info = _adaptive(
        name="adamw",
        description="Adam with weight decay kept out of its means",
        options=MOMENTS | AMSGRAD | {"weight_decay": amount(0.01, "Shrinks the weights")},
        default_lr=1e-3,
        tuned=True,
    )
    palette_place = None


class Adamax(TorchOptimizer):
    torch_name = "Adamax"
    info = _adaptive(
        name="adamax",
        description="Adam with a decaying maximum as its divisor",
        options=MOMENTS,
        default_lr=2e-3,
    )


class NAdam(TorchOptimizer):
    torch_name = "NAdam"
    info = _adaptive(
        name="nadam",
        description="Adam with Nesterov's momentum",
        options=MOMENTS | DECOUPLED | {"momentum_decay": amount(4e-3, "Paces the momentum")},
        default_lr=2e-3,
    )


class RAdam(TorchOptimizer):
    torch_name = "RAdam"
    info = _adaptive(
        name="radam",
        description="Adam that holds back while its mean square is still noisy",
        options=MOMENTS | DECOUPLED,
        default_lr=1e-3,
    )

    @classmethod
    def fits_its_rate(cls) -> bool:
        return True

    @classmethod
    def auto_rate(cls, options: Options, constants: Constants) -> float:
        """Its first steps are those of plain SGD, and share its limit."""
        return min(super().auto_rate(options, constants), descent_rate(constants))


@dataclass
class RMSpropState(State):
    square: Vector
    mean: Vector | None
    """Of the gradient, if it is centered."""
    velocity: Vector | None


class RMSprop(UpdateRule[RMSpropState]):
    """θ⁺ = θ − η∇f/(√v + ε), with v a moving mean of ∇f² (Tieleman and Hinton, 2012)."""

    info = _adaptive(
        name="rmsprop",
        description="The gradient over the root of its mean square",
        options={
            "alpha": decay(0.99, "Decay of the mean square"),
            "momentum": decay(0.0, "The share of the last move that is kept"),
            "centered": switch(False, "Divide by the deviation instead"),
            **_eps(1e-8),
            **WEIGHT_DECAY,
        },
        default_lr=1e-2,
        tuned=True,
    )
    stackable = preconditions = True

    @classmethod
    def edge(cls, options: Options, beta: float | None) -> float | None:
        return None if options["weight_decay"] else float(2 * (1 + options["momentum"]))

    def initial_state(self, weights: Vector, rate: Number) -> RMSpropState:
        zeros, options = partial(self.device.xp.zeros_like, weights), self.options
        mean = zeros() if options["centered"] else None
        return RMSpropState(
            weights, zeros(), mean, zeros() if is_used(options["momentum"]) else None
        )

    def update(
        self, state: RMSpropState, here: Evaluation, rate: Number, evaluate: Evaluate
    ) -> None:
        move, options, alpha = here[1], self.options, self.options["alpha"]
        add, scale = self.device.add, self.device.scale
        if is_used(options["weight_decay"]):
            add(move, options["weight_decay"], state.weights)
        scale(state.square, alpha)
        add(state.square, 1 - alpha, move * move)
        if state.mean is not None:
            scale(state.mean, alpha)
            add(state.mean, 1 - alpha, move)
        move /= self._divisor(state)
        if state.velocity is not None:
            scale(state.velocity, options["momentum"])
            state.velocity += move
        add(state.weights, -rate, move if state.velocity is None else state.velocity)

    def preconditioner(self, state: RMSpropState) -> Vector:
        return self._divisor(state) if state.updates else None

    def _divisor(self, state: RMSpropState) -> Vector:
        mean = state.mean
        divisor = self.device.xp.sqrt(state.square if mean is None else state.square - mean * mean)
        divisor += self.options["eps"]
        return divisor


class Adagrad(TorchOptimizer):
    torch_name = "Adagrad"
    info = _adaptive(
        name="adagrad",
        description="The gradient over the root of the sum of its squares",
        options={
            "lr_decay": amount(0.0, "Step t is divided by 1 + t × lr_decay"),
            "initial_accumulator_value": amount(0.0, "Where the sum starts"),
            **_eps(1e-10),
            **WEIGHT_DECAY,
        },
        default_lr=1e-2,
    )


class Adadelta(TorchOptimizer):
    torch_name = "Adadelta"
    info = _adaptive(
        name="adadelta",
        description="Scales the gradient by the size of recent moves over that of recent gradients",
        options={"rho": decay(0.9, "Decay of both mean squares"), **_eps(1e-6), **WEIGHT_DECAY},
        default_lr=1.0,
    )


class Adafactor(TorchOptimizer):
    torch_name = "Adafactor"
    info = _adaptive(
        name="adafactor",
        description="Steps relative to the weights' size, with a factored mean square",
        options={
            "beta2_decay": Rule(type="float", default=-0.8, description="Paces the mean", le=0),
            "eps1": Rule(
                type="float",
                description="Keeps the divisor from zero; auto is the precision",
                ge=0,
                auto=True,
            ),
            "eps2": amount(1e-3, "The least size that the weights count with"),
            "d": Rule(type="float", default=1.0, description="Clips the update", ge=1),
            **WEIGHT_DECAY,
        },
        default_lr=1e-2,
    )
    treats_tensors_apart = True


class Rprop(TorchOptimizer):
    torch_name = "Rprop"
    info = _adaptive(
        name="rprop",
        description="Follows the gradient's signs, with steps that grow while a sign holds",
        options={
            "eta1": Rule(type="float", default=0.5, description="Shrinks a step", gt=0, lt=1),
            "eta2": Rule(type="float", default=1.2, description="Grows a step", gt=1),
            "step_size1": amount(1e-6, "The smallest step"),
            "step_size2": amount(50.0, "The largest step"),
        },
        default_lr=1e-2,
        batches="never",
    )

    @classmethod
    def check(cls, method: Method, model: type[Model], device: str) -> None:
        super().check(method, model, device)
        options: Options = method.optimizer_options
        if options["step_size1"] > options["step_size2"]:
            cause = "the smallest step is above the largest, step_size2"
            raise Invalid(cause, field="optimizer.step_size1", fix="Swap them")

    @classmethod
    def why_not(cls, transform: Transform, options: Options) -> str | None:
        reasons = {
            "schedule": "its rate only sets its first step",
            "clipping": "it reads only signs",
        }
        return reasons.get(transform)


class ASGD(TorchOptimizer):
    torch_name = "ASGD"
    info = _adaptive(
        name="asgd",
        family="gradient descent",
        description="SGD with a decaying step, scored by the average of its points after t0",
        options={
            "lambd": amount(1e-4, "Shrinks the weights and paces the decay"),
            "alpha": amount(0.75, "The power of the decay"),
            "t0": amount(1e6, "The update after which averaging begins"),
            **WEIGHT_DECAY,
        },
        averages=True,
    )

    def __init__(self, oracle: Oracle, settings: RunSettings) -> None:
        super().__init__(oracle, settings)
        self._averages = self.total_updates() > self.options["t0"]
        self.shares_record &= not self._averages

    def scored_point(self, state: TorchState) -> Vector:
        return self.gathered(state, "ax") if self._averages and state.updates else state.weights


FAMILY = (Adam, AdamW, Adamax, NAdam, RAdam, RMSprop, Adagrad, Adadelta, Adafactor, Rprop, ASGD)
