"""One run, from its factors and its problem to its result."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from optsweep_core.data import theory
from optsweep_core.data.arrays import Array
from optsweep_core.data.quadratic import Curvature
from optsweep_core.domain.catalog import batch_rows, is_reduced
from optsweep_core.domain.factors import Factors
from optsweep_core.domain.optimizers import OptimizerInfo
from optsweep_core.domain.outcomes import PROGRESS, Yardstick
from optsweep_core.domain.runs import Result, SecondsBasis
from optsweep_core.training.devices import HOST, Vector
from optsweep_core.training.instance import Instance
from optsweep_core.training.loop import train
from optsweep_core.training.optimizers.base import Optimizer, Setting
from optsweep_core.training.oracle import Oracle
from optsweep_core.training.prices import prices
from optsweep_core.training.problems.base import Problem, SeenFromHost
from optsweep_core.training.results import measures

NO_OPTIMUM = (
    "No finite optimum exists, since the classes can be separated. An l2 above 0 gives one."
)
NOTHING_LEARNED = "The network does no better than one that always predicts the targets' mean."


@dataclass(frozen=True)
class Method:
    """An optimizer's description, and how to make one."""

    info: OptimizerInfo
    build: Callable[[Vector, Oracle, Setting], Optimizer]
    rotation_invariant: bool = False
    keeps_to_host: bool = False


class Goal(NamedTuple):
    tolerance: float
    stop: bool
    """Whether reaching the tolerance ends the run."""


def run(method: Method, instance: Instance, goal: Goal) -> tuple[Result, Array]:
    factors, device = instance.factors, instance.device
    n, convex = instance.n_samples, factors.model != "mlp"
    optimum, curvature = instance.answer()
    setting, fields = _resolve(factors, method.info, instance, curvature)

    problem: Problem
    if reduced := is_reduced(factors, n):
        problem = instance.reduced(any_coordinates=method.rotation_invariant)
        cost = prices(device, n, len(problem.start), hessian=factors.optimizer_name == "newton")
    else:
        problem, cost = instance.on_rows(), None
    if method.keeps_to_host and device is not HOST:
        problem = SeenFromHost(problem)
    oracle = Oracle(problem, instance.checkpoint, cost)
    optimizer = method.build(problem.device.put(problem.start.copy()), oracle, setting)

    yardstick = partial(
        Yardstick,
        optimal_loss=optimum and optimum.loss,
        baseline_loss=None if convex else instance.target_variance(),
        tolerance=goal.tolerance,
        dtype=factors.dtype,
    )
    record = train(optimizer, factors.steps, yardstick if goal.stop else None)
    first = yardstick(record.losses[0])
    measured, trace = measures(record, first, fields.get("predicted_stable"))

    if optimum is not None:
        weights = problem.as_weights(record.weights)
        fields["parameter_error"] = HOST.norm(weights - optimum.weights)
    elif convex:
        fields["note"] = NO_OPTIMUM
    elif record.losses[-1] >= (1 - PROGRESS) * instance.target_variance():
        fields["note"] = NOTHING_LEARNED
    fields |= measured
    result = Result(
        gradient_evaluations=oracle.evaluations,
        state_bytes=optimizer.state_bytes(),
        seconds_basis=SecondsBasis.PROJECTED if reduced else SecondsBasis.MEASURED,
        effective_engine="reduced" if reduced else "rows",
        effective_intercept=factors.has_intercept or not convex,
        **{
            name: value
            for name, value in fields.items()
            if not isinstance(value, float) or math.isfinite(value)
        },
    )
    return result, trace


def _resolve(
    factors: Factors, info: OptimizerInfo, instance: Instance, curvature: Curvature | None
) -> tuple[Setting, dict[str, Any]]:
    """Settle what was left to `auto`, and say what theory expects of it."""
    name, options, n = factors.optimizer_name, factors.optimizer_options, instance.n_samples
    size = batch_rows(factors, n)
    quadratic = factors.model == "least_squares" and size is None
    row_smoothness = instance.row_smoothness() if size else None
    fields: dict[str, Any] = {"row_smoothness": row_smoothness, "effective_batch_size": size}
    lr = factors.lr or (info.default_lr if info.plugin else None)
    if curvature is not None:
        largest, smallest = curvature.smoothness, curvature.strong_convexity
        fields["smoothness"], fields["rank"] = largest, curvature.rank
        fields["measured_condition_number"] = curvature.condition_number
        fields["strong_convexity"] = smallest if factors.model == "least_squares" else None
    else:
        of_data = instance.data_curvature()
        fields["measured_condition_number"], fields["rank"] = of_data.condition_number, of_data.rank
        largest, smallest = 1.0 if lr else instance.network_smoothness(), 0.0
    if lr is None:
        batch = (size, n) if size else None
        lr = theory.auto_lr(
            name, options, largest, smallest, row_smoothness, quadratic=quadratic, batch=batch
        )
    lr *= factors.lr_scale
    beta = theory.beta(name, options, largest, smallest, quadratic=quadratic)
    limit = theory.stability_limit(name, options, largest, smallest) if quadratic else None
    fields["effective_lr"], fields["effective_beta"], fields["stability_limit"] = lr, beta, limit
    fields["predicted_stable"] = None if limit is None else lr < limit
    return Setting(lr, beta, options, size, factors.steps, factors.seed), fields
