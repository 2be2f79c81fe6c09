"""Methods that scale each coordinate. Names and defaults are torch's; pairs are split in two."""

from dataclasses import dataclass
from functools import partial

from optsweep_core.devices.base import Number, Vector
from optsweep_core.domain.components import OptimizerInfo
from optsweep_core.domain.options import amount, decay, switch
from optsweep_core.domain.values import Rule
from optsweep_core.optimizers.base import Evaluate, Options, RunSettings, UpdateRule
from optsweep_core.optimizers.state import State
from optsweep_core.optimizers.theory import Constants, descent_rate
from optsweep_core.optimizers.torch_adapter import TorchOptimizer
from optsweep_core.problems.base import Evaluation
from optsweep_core.problems.oracle import Oracle


def _eps(default: float) -> dict[str, Rule]:
    return {"eps": amount(default, "Keeps the divisor from zero")}


WEIGHT_DECAY = {"weight_decay": amount(0.0, "Shrinks the weights; no part of the reported loss")}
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
        options=MOMENTS | AMSGRAD,
        default_lr=1e-3,
        tuned=True,
    )
    stackable = True
    palette_place = 2

    def __init__(self, oracle: Oracle, settings: RunSettings) -> None:
        super().__init__(oracle, settings)
        weight_decay = self.options["weight_decay"]
        self._decays = not isinstance(weight_decay, float) or weight_decay > 0

    def initial_state(self, weights: Vector, rate: Number) -> AdamState:
        zeros = partial(self.device.xp.zeros_like, weights)
        return AdamState(weights, zeros(), zeros(), zeros() if self.options["amsgrad"] else None)

    def update(self, state: AdamState, here: Evaluation, rate: Number, evaluate: Evaluate) -> None:
        gradient, options, square = here[1], self.options, state.square
        add, xp = self.device.add, self.device.xp
        beta1, beta2, t = options["beta1"], options["beta2"], state.updates + 1
        if self._decays:
            add(gradient, options["weight_decay"], state.weights)
        state.mean *= beta1
        add(state.mean, 1 - beta1, gradient)
        # The gradient's memory serves for the rest, since a large new vector would cost more.
        scratch = gradient
        square *= beta2
        add(square, 1 - beta2, xp.square(gradient, out=scratch))
        if state.peak is not None:
            square = xp.maximum(state.peak, square, out=state.peak)
        root = (1 - beta2**t) ** 0.5
        xp.sqrt(square, out=scratch)
        scratch += options["eps"] * root
        xp.divide(state.mean, scratch, out=scratch)
        add(state.weights, -rate * root / (1 - beta1**t), scratch)


class AdamW(TorchOptimizer):
    torch_name = "AdamW"
    info = _adaptive(
        name="adamw",
        description="Adam with weight decay kept out of its means",
        options=MOMENTS | AMSGRAD | {"weight_decay": amount(0.01, "Shrinks the weights")},
        default_lr=1e-3,
    )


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


class RMSprop(TorchOptimizer):
    torch_name = "RMSprop"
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
    )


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
            "d": Rule(type="float", default=1.0, description="Clips the update", ge=1),
            **WEIGHT_DECAY,
        },
        default_lr=1e-2,
    )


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


class ASGD(TorchOptimizer):
    torch_name = "ASGD"
    info = _adaptive(
        name="asgd",
        family="gradient descent",
        description="SGD with a decaying step. The iterate is recorded, not torch's average",
        options={
            "lambd": amount(1e-4, "Shrinks the weights and paces the decay"),
            "alpha": amount(0.75, "The power of the decay"),
            **WEIGHT_DECAY,
        },
    )


FAMILY = (Adam, AdamW, Adamax, NAdam, RAdam, RMSprop, Adagrad, Adadelta, Adafactor, Rprop, ASGD)
