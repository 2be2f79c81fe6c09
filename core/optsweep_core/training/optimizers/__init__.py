"""The optimizers written here. Every other name in the catalog is torch's class of that name."""

from optsweep_core.training.optimizers import first_order, lbfgs, second_order, variance_reduced
from optsweep_core.training.optimizers.base import Optimizer

TUNED: dict[str, type[Optimizer]] = {
    "sgd": first_order.SGD,
    "momentum": first_order.Momentum,
    "heavy_ball": first_order.HeavyBall,
    "nesterov": first_order.Nesterov,
    "adam": first_order.Adam,
    "sag": variance_reduced.SAG,
    "saga": variance_reduced.SAGA,
    "svrg": variance_reduced.SVRG,
    "lbfgs": lbfgs.LBFGS,
    "bfgs": second_order.BFGS,
    "newton": second_order.Newton,
}
