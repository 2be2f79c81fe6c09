"""One run, from its input and its problem to its result."""

from functools import partial
from typing import Any

from optsweep_core.devices.cpu import CPU
from optsweep_core.domain.runs.outcomes import OutcomeRule
from optsweep_core.domain.runs.records import Result, RunInput, SecondsBasis, null_unless_finite
from optsweep_core.domain.specs.factors import Factors
from optsweep_core.linalg.arrays import Array
from optsweep_core.metrics import METRICS
from optsweep_core.models.instance import Instance
from optsweep_core.optimizers.base import Optimizer, RunSettings
from optsweep_core.optimizers.theory import Constants
from optsweep_core.planning.memory import is_reduced
from optsweep_core.problems.base import Problem, ProblemOnHost
from optsweep_core.problems.oracle import Oracle
from optsweep_core.training.loop import train
from optsweep_core.training.projection import project
from optsweep_core.training.recorder import Recorder
from optsweep_core.training.results import measures, trace_of

OptimizerClass = type[Optimizer[Any]]


def run(given: RunInput, kind: OptimizerClass, instance: Instance) -> tuple[Result, Array]:
    """The result, and the trace as a structured array."""
    factors, model, reference = given.factors, instance.model, instance.reference
    settings, rate, fields = resolve(factors, kind, instance)
    reduced = is_reduced(factors.engine, factors.dtype, model, settings.batch_size)
    oracle = open_oracle(kind, instance, reduced=reduced)
    problem, optimizer = oracle.problem, kind(oracle, settings)
    state = optimizer.start(problem.device.put(problem.start.copy()), rate)

    rule_from = partial(
        OutcomeRule,
        optimal_loss=reference.optimum and reference.optimum.loss,
        baseline_loss=reference.baseline_loss,
        tolerance=given.tolerance,
        dtype=factors.dtype,
    )
    metrics = [METRICS[name](instance) for name in given.record]
    recorder = Recorder(metrics, problem, factors.steps, given.record_every) if metrics else None
    stop_by = rule_from if given.stop_at_tolerance else None
    history = train(
        optimizer, state, lambda _: rate, factors.steps, stop_by=stop_by, recorder=recorder
    )

    rule = rule_from(history.losses[0])
    fields["note"] = model.note(reference, history.losses[-1])
    if reference.optimum is not None:
        error = problem.as_weights(history.weights) - reference.optimum.weights
        fields["parameter_error"] = CPU.norm(error)
    fields |= measures(history, rule, fields["predicted_stable"])
    last = {name: values[-1] for name, values in recorder.values.items()} if recorder else {}
    result = Result(
        gradient_evaluations=oracle.evaluations,
        state_bytes=state.size_in_bytes(),
        seconds_basis=SecondsBasis.PROJECTED if reduced else SecondsBasis.MEASURED,
        effective_engine="reduced" if reduced else "rows",
        effective_intercept=factors.has_intercept or model.has_biases,
        metrics=null_unless_finite(last),
        **null_unless_finite(fields),
    )
    return result, trace_of(history, rule, recorder)


def open_oracle(kind: OptimizerClass, instance: Instance, *, reduced: bool) -> Oracle:
    """On the cheapest form of the problem that this optimizer can be given."""
    device, projected = instance.options.device, None
    problem: Problem
    if reduced:
        problem = instance.reduced(any_coordinates=kind.rotation_invariant)
        width = len(problem.start)
        projected = project(device, problem.n_samples, width, hessian=kind.uses_hessian)
    else:
        problem = instance.on_rows
    if kind.keeps_to_host and device is not CPU:
        problem = ProblemOnHost(problem)
    return Oracle(problem, projected)


def resolve(
    factors: Factors, kind: OptimizerClass, instance: Instance
) -> tuple[RunSettings, float, dict[str, Any]]:
    """Settle what was left to `auto`: the settings, the rate, and the fields that report them."""
    options, n, curvature = (
        factors.optimizer_options,
        instance.data.n_samples,
        instance.reference.curvature,
    )
    size = kind.batch_rows(factors.batch_size, n)
    row_smoothness = instance.row_smoothness if size else None
    rate = factors.lr or (kind.info.default_lr if kind.info.plugin else None)

    measured = curvature or instance.data_curvature
    fields: dict[str, Any] = {
        "row_smoothness": row_smoothness,
        "effective_batch_size": size,
        "measured_condition_number": measured.condition_number,
        "rank": measured.rank,
    }
    if curvature is not None:
        largest, smallest = curvature.smoothness, curvature.strong_convexity
        fields["smoothness"] = largest
        fields["strong_convexity"] = smallest if instance.model.quadratic else None
    else:
        # The estimate costs a pass, and only an automatic rate depends on it.
        largest, smallest = 1.0 if rate else instance.estimated_smoothness, 0.0
    quadratic = instance.model.quadratic and size is None
    constants = Constants(largest, smallest, row_smoothness, quadratic, (size, n) if size else None)

    rate = (rate or kind.auto_rate(options, constants)) * factors.lr_scale
    beta = kind.momentum(options, constants)
    limit = kind.stability_limit(options, constants) if quadratic else None
    fields["effective_lr"], fields["effective_beta"], fields["stability_limit"] = rate, beta, limit
    fields["predicted_stable"] = None if limit is None else rate < limit
    return RunSettings(options, beta, size, factors.steps, factors.seed), rate, fields
