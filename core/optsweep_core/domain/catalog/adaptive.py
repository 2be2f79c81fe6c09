"""Methods that scale each coordinate. Names and defaults are torch's; pairs are split in two."""

from functools import partial

from optsweep_core.domain.catalog.options import amount, decay, switch
from optsweep_core.domain.fields import Rule
from optsweep_core.domain.optimizers import OptimizerInfo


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

OPTIMIZERS = (
    _adaptive(
        name="adam",
        description="The mean gradient over the root of its mean square",
        options=MOMENTS | AMSGRAD,
        default_lr=1e-3,
        tuned=True,
    ),
    _adaptive(
        name="adamw",
        description="Adam with weight decay kept out of its means",
        options=MOMENTS | AMSGRAD | {"weight_decay": amount(0.01, "Shrinks the weights")},
        default_lr=1e-3,
    ),
    _adaptive(
        name="adamax",
        description="Adam with a decaying maximum as its divisor",
        options=MOMENTS,
        default_lr=2e-3,
    ),
    _adaptive(
        name="nadam",
        description="Adam with Nesterov's momentum",
        options=MOMENTS | DECOUPLED | {"momentum_decay": amount(4e-3, "Paces the momentum")},
        default_lr=2e-3,
    ),
    _adaptive(
        name="radam",
        description="Adam that holds back while its mean square is still noisy",
        options=MOMENTS | DECOUPLED,
        default_lr=1e-3,
    ),
    _adaptive(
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
    ),
    _adaptive(
        name="adagrad",
        description="The gradient over the root of the sum of its squares",
        options={
            "lr_decay": amount(0.0, "Step t is divided by 1 + t × lr_decay"),
            "initial_accumulator_value": amount(0.0, "Where the sum starts"),
            **_eps(1e-10),
            **WEIGHT_DECAY,
        },
        default_lr=1e-2,
    ),
    _adaptive(
        name="adadelta",
        description="Scales the gradient by the size of recent moves over that of recent gradients",
        options={"rho": decay(0.9, "Decay of both mean squares"), **_eps(1e-6), **WEIGHT_DECAY},
        default_lr=1.0,
    ),
    _adaptive(
        name="adafactor",
        description="Steps relative to the weights' size, with a factored mean square",
        options={
            "beta2_decay": Rule(type="float", default=-0.8, description="Paces the mean", le=0),
            "d": Rule(type="float", default=1.0, description="Clips the update", ge=1),
            **WEIGHT_DECAY,
        },
        default_lr=1e-2,
    ),
    _adaptive(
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
    ),
    _adaptive(
        name="asgd",
        family="gradient descent",
        description="SGD with a decaying step. The iterate is recorded, not torch's average",
        options={
            "lambd": amount(1e-4, "Shrinks the weights and paces the decay"),
            "alpha": amount(0.75, "The power of the decay"),
            **WEIGHT_DECAY,
        },
    ),
)
