"""The built-in optimizers."""

from optsweep_core.domain.fields import Rule
from optsweep_core.domain.optimizers import OptimizerInfo

BUILT_IN: dict[str, OptimizerInfo] = {
    name: OptimizerInfo(
        name=name, family="", description="", memory="", cost_per_step="", options=options
    )
    for name, options in {
        "sgd": {},
        "momentum": {"momentum": Rule(type="float", default=0.9, ge=0, lt=1)},
        "adam": {"beta1": Rule(type="float", default=0.9, ge=0, lt=1)},
        "lbfgs": {},
        "torch_lbfgs": {},
    }.items()
}
