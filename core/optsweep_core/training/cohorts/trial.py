"""A plug-in's instances may share some state, which runs would then spoil for each other."""

from dataclasses import replace

import numpy as np

from optsweep_core.domain.runs.records import RunInput
from optsweep_core.models.instance import Instance
from optsweep_core.training.cohorts.loop import Cohort
from optsweep_core.training.cohorts.pricing import Price
from optsweep_core.training.run import OptimizerClass, run

STEPS, SLOWEST_STEP_SECONDS = 4, 1.0


def keeps_to_itself(
    given: RunInput, kind: OptimizerClass, instance: Instance, price: Price
) -> bool:
    """Whether two copies of the run, side by side, begin as it does alone."""
    factors, steps = given.factors, given.factors.steps or 1
    if price.real_seconds / steps > SLOWEST_STEP_SECONDS:
        return False
    short = replace(given, factors=factors.model_copy(update={"steps": min(steps, STEPS)}))
    together = Cohort([short, short], kind, instance, price.pass_seconds).train()
    alone, precision = run(short, kind, instance)[1]["loss"], np.finfo(factors.dtype).eps ** 0.5
    return all(
        len(trace) == len(alone) and np.allclose(trace["loss"], alone, precision, 0, equal_nan=True)
        for _, trace in together
    )
