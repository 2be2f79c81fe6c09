"""The built-in optimizers. Their order here is that of every listing, table and legend."""

from typing import Any

from optsweep_core.domain.components import OptimizerInfo
from optsweep_core.optimizers import (
    adaptive,
    gradient_descent,
    lbfgs,
    muon,
    second_order,
    variance_reduced,
)
from optsweep_core.optimizers.base import Optimizer

OPTIMIZERS: dict[str, type[Optimizer[Any]]] = {
    kind.info.name: kind
    for family in (gradient_descent, variance_reduced, adaptive, muon, lbfgs, second_order)
    for kind in family.FAMILY
}


def optimizer_facts(info: OptimizerInfo) -> type[Optimizer[Any]]:
    """The class that knows an optimizer's theory, memory and refusals.

    A plug-in's code is never loaded for this. It gets the base class's answers.
    """
    return type(info.name, (Optimizer,), {"info": info}) if info.plugin else OPTIMIZERS[info.name]
