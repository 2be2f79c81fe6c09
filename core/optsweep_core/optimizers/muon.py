"""Muon (Jordan and others, 2024) steps along the orthogonal factor of a matrix's momentum."""

__lazy_modules__ = ["torch"]

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from optsweep_core.domain.components import OptimizerInfo
from optsweep_core.domain.options import amount, decay, switch
from optsweep_core.domain.values import Rule
from optsweep_core.optimizers.base import RunSettings
from optsweep_core.optimizers.torch_adapter import Parameters, TorchInstance, TorchOptimizer
from optsweep_core.problems.base import TensorInfo
from optsweep_core.problems.oracle import Oracle

ADAMW_OPTIONS = {
    "adamw_lr": Rule(type="float", description="The rate of the rest; auto is lr", gt=0, auto=True),
    "adamw_beta1": decay(0.9, "Decay of the rest's mean gradient"),
    "adamw_beta2": decay(0.999, "Decay of the rest's mean square"),
}
COEFFICIENTS = {
    f"ns_coefficient{place}": Rule(type="float", default=value, description="Of the iteration")
    for place, value in enumerate((3.4445, -4.775, 2.0315), start=1)
}


def as_matrices(tensors: Sequence[TensorInfo]) -> list[TensorInfo]:
    """Torch's class takes only matrices, so a convolution gets a row for each of its filters."""
    return [
        one._replace(shape=(one.shape[0], math.prod(one.shape[1:]))) if one.hidden else one
        for one in tensors
    ]


def beside_adamw(
    make: Callable[[Parameters], TorchInstance],
    tensors: Sequence[TensorInfo],
    parameters: Parameters,
    **adamw: Any,
) -> list[TorchInstance]:
    """An optimizer for the hidden matrices, and AdamW for any rest, with the same weight decay."""
    paired = list(zip(tensors, parameters, strict=True))
    first = make([parameter for one, parameter in paired if one.hidden])
    rest = [parameter for one, parameter in paired if not one.hidden]
    shrinking = first.defaults.get("weight_decay", 0.0)
    return [first, torch.optim.AdamW(rest, weight_decay=shrinking, **adamw)] if rest else [first]


class Muon(TorchOptimizer):
    torch_name = "Muon"
    info = OptimizerInfo(
        name="muon",
        family="orthogonalized",
        description="Hidden matrices by torch's Muon, and the rest by AdamW",
        memory="O(d)",
        cost_per_step="1 pass, and ns_steps × 3 products for each matrix",
        options={
            "weight_decay": amount(0.1, "Shrinks all the weights, as AdamW does"),
            "momentum": decay(0.95, "Decay of the mean gradient"),
            "nesterov": switch(True, "Look ahead along that mean"),
            "ns_steps": Rule(
                type="int", default=5, description="Newton-Schulz iterations", ge=1, le=99
            ),
            **COEFFICIENTS,
            "eps": amount(1e-7, "Keeps the divisor from zero"),
            "adjust_lr_fn": Rule(
                type="word",
                description="Scales the rate by a matrix's shape; auto is original",
                choices=("original", "match_rms_adamw", "spectral_unclamped"),
                auto=True,
            ),
            **ADAMW_OPTIONS,
        },
        default_lr=1e-3,
        needs_hidden_matrices=True,
    )
    treats_tensors_apart = replaceable = True

    def __init__(self, oracle: Oracle, settings: RunSettings) -> None:
        super().__init__(oracle, settings)
        self.tensors = as_matrices(self.tensors)

    def build(self, parameters: Parameters, rate: float) -> list[TorchInstance]:
        options = dict(self.options)
        own_rate, *betas = (options.pop(name) for name in ADAMW_OPTIONS)
        return beside_adamw(
            lambda hidden: self.torch_class()(hidden, lr=rate, **self.arguments(options)),
            self.tensors,
            parameters,
            lr=own_rate or rate,
            betas=tuple(betas),
        )


FAMILY = (Muon,)
