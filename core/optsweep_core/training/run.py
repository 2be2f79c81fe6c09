"""One run, from its input and its problem to its result."""

import time
from array import array
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from optsweep_core.devices.cpu import CPU
from optsweep_core.domain.options import picked
from optsweep_core.domain.runs.outcomes import OutcomeRule
from optsweep_core.domain.runs.records import RunInput, SecondsBasis, StopReason
from optsweep_core.domain.specs.factors import Factors
from optsweep_core.domain.specs.grid import most_steps
from optsweep_core.linalg.arrays import Array
from optsweep_core.metrics import METRICS
from optsweep_core.models.base import Scorer
from optsweep_core.models.instance import Instance
from optsweep_core.optimizers.base import Optimizer, RunSettings
from optsweep_core.optimizers.state import State
from optsweep_core.optimizers.theory import Constants
from optsweep_core.optimizers.torch_adapter import TorchState
from optsweep_core.optimizers.transforms import Recipe
from optsweep_core.optimizers.transforms.schedules import schedule_of
from optsweep_core.planning.memory import is_reduced
from optsweep_core.problems.base import Objective, ProblemOnHost
from optsweep_core.problems.oracle import Oracle
from optsweep_core.training.budget import Budget
from optsweep_core.training.loop import Pauses, Position, history_at, train
from optsweep_core.training.projection import project
from optsweep_core.training.recorder import Recorder
from optsweep_core.training.results import Done, Judge

OptimizerClass = type[Optimizer[Any]]


class UsersObjects(NamedTuple):
    roots: list[object]
    """The plug-in's optimizers, and what the model's function returned."""
    saved: list[object]
    """Their parts that a snapshot holds."""
    settings: list[object]
    """The optimizers' options, to which torch may add its defaults as it restores them."""


class LiveRun:
    """A run in memory, at its start or anywhere along its way."""

    def __init__(self, given: RunInput, kind: OptimizerClass, instance: Instance) -> None:
        began = time.monotonic()
        self._given, self.device = given, instance.options.device
        settings, self._rate, self._fields = resolve(given.factors, kind, instance)
        oracle = open_oracle(kind, instance, reduced=self._fields["effective_engine"] == "reduced")
        self.optimizer = optimizer = kind(oracle, settings)
        self.state: State = optimizer.start(oracle.problem.first_weights(), self._rate)
        self.position = Position()
        self._judge = judge_of(given, instance, oracle.problem)
        self._recorder = open_recorder(given, instance, optimizer, self.state)
        self._users_problem = instance.on_rows if instance.model.runs_users_code else None
        self.has_users_code = kind.info.plugin or instance.model.runs_users_code
        self.building_seconds = time.monotonic() - began

    def finish(self, pauses: Pauses | None = None) -> Done:
        given, optimizer, state = self._given, self.optimizer, self.state
        schedule = schedule_of(optimizer.settings.recipe, self._rate, optimizer.total_updates())
        budget = Budget(optimizer, state, given.factors.passes) if given.factors.passes else None
        try:
            history = train(
                optimizer,
                state,
                budget.pacing(schedule) if budget else schedule,
                given.factors.steps,
                budget=budget,
                stop_by=self._judge.rule_from if given.stop_at_tolerance else None,
                recorder=self._recorder,
                position=self.position,
                pauses=pauses,
            )
        finally:
            optimizer.after_update.clear()  # These refer back to the run, and would keep it alive.
        work = {
            "gradient_evaluations": optimizer.oracle.evaluations,
            "state_bytes": state.held_bytes(),
        }
        return self._judge.conclude(history, [self._fields | work], [self._recorder])[0]

    def trace_so_far(self) -> Array:
        n_samples = self.optimizer.oracle.problem.n_samples
        history = history_at(self.position, n_samples, StopReason.STEPS, np.empty(0))
        return self._judge.trace(history, self._recorder)

    def snapshot(self) -> dict[str, Any]:
        """All from which a new copy of the run can go on. Take it only in a pause."""
        oracle, at = self.optimizer.oracle, self.position
        return {
            "state": self.state.snapshot(),
            "problem": self._users_problem and self._users_problem.snapshot(),
            "position": vars(at) | {"points": np.array(at.points)},
            "work": (oracle.evaluations, oracle.rows_read, oracle.seconds),
            "recorded": self._recorder and self._recorder.snapshot(),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        oracle, at = self.optimizer.oracle, saved["position"]
        self.state.restore(saved["state"])
        if self._users_problem:
            self._users_problem.restore(saved["problem"])
        self.position = Position(**at | {"points": array("d", at["points"].tobytes())})
        oracle.evaluations, oracle.rows_read, oracle.seconds = saved["work"]
        if self._recorder:
            self._recorder.restore(*saved["recorded"])

    def snapshot_bytes(self) -> int:
        """About how large it would be."""
        arrays = self.state.weights, *self._buffers()
        held = sum(int(one.nbytes) for one in arrays) + self.state.held_bytes()
        return held + self.position.points.itemsize * len(self.position.points)

    def users_objects(self) -> UsersObjects:
        found = UsersObjects([], list(self._buffers()), [])
        if self._users_problem:
            found.roots.append(written := self._users_problem.written)
            trained = written.model.parameters() if written.model is not None else [written.start]
            found.saved.extend(one for one in trained if getattr(one, "requires_grad", True))
        if isinstance(self.state, TorchState):
            found.saved.extend(self.state.parameters)
            for optimizer in self.state.optimizers:
                found.roots.append(optimizer)
                found.saved.append(optimizer.state)
                found.settings.extend([optimizer.defaults, *optimizer.param_groups])
        return found

    def _buffers(self) -> list[Any]:
        saved = self._users_problem.snapshot() if self._users_problem else {}
        return list(saved.get("buffers", {}).values())


def run(given: RunInput, kind: OptimizerClass, instance: Instance) -> Done:
    return LiveRun(given, kind, instance).finish()


def judge_of(given: RunInput, instance: Instance, problem: Objective) -> Judge:
    reference = instance.reference
    rule_from = partial(
        OutcomeRule,
        optimal_loss=reference.optimum and reference.optimum.loss,
        baseline_loss=reference.baseline_loss,
        tolerance=given.tolerance,
        dtype=given.factors.dtype,
    )
    return Judge(instance, problem, rule_from)


def open_recorder(
    given: RunInput, instance: Instance, optimizer: Optimizer[Any], state: State
) -> Recorder | None:
    problem, device = optimizer.oracle.problem, instance.options.device
    scorers: list[Scorer] = []
    if held_out := instance.scorer:
        # An optimizer that keeps to the host has its points there.
        move = CPU.put if problem.device is device else device.put
        scorers.append(lambda point: held_out(move(problem.as_weights(point))))
    scorers += [METRICS[name](instance, optimizer, state).score for name in given.record]
    if not (scorers or given.record_every):
        return None
    return Recorder(
        scorers, recorded_steps(type(optimizer), optimizer.settings), given.record_every
    )


def recorded_steps(kind: OptimizerClass, settings: RunSettings) -> float:
    """About how many steps the run will take."""
    passes = settings.passes
    return passes / kind.passes_per_step(settings.options) if passes else settings.steps


def open_problem(kind: OptimizerClass, instance: Instance, *, reduced: bool) -> Objective:
    """The cheapest form of the problem that this optimizer can be given."""
    problem = (
        instance.reduced(any_coordinates=kind.rotation_invariant) if reduced else instance.on_rows
    )
    if kind.treats_tensors_apart:
        problem = problem.in_torch_order()
    return ProblemOnHost(problem) if kind.keeps_to_host and problem.device is not CPU else problem


def open_oracle(kind: OptimizerClass, instance: Instance, *, reduced: bool) -> Oracle:
    problem = open_problem(kind, instance, reduced=reduced)
    shape = instance.options.device, problem.n_samples, len(problem.start)
    return Oracle(problem, project(*shape, hessian=kind.uses_hessian) if reduced else None)


def resolve(
    factors: Factors, kind: OptimizerClass, instance: Instance
) -> tuple[RunSettings, float, dict[str, Any]]:
    """Settle what was left to `auto`: the settings, the rate, and the fields that report them."""
    # A run that an earlier release accepted lacks the options that have been added since.
    options = {name: rule.default for name, rule in kind.info.options.items()}
    options |= factors.optimizer_options
    recipe, n = picked(Recipe, factors), instance.n_samples
    curvature, size = instance.reference.curvature, kind.batch_rows(factors.batch_size, n)
    rate = factors.lr or ((kind.info.default_lr or 1.0) if kind.info.plugin else None)
    # Estimates of curvature cost passes. Those on a user's model are only made for a rate.
    fitted = rate is None and kind.fits_its_rate()
    row_smoothness = (
        instance.row_smoothness if size and (fitted or not instance.model.runs_users_code) else None
    )

    fields: dict[str, Any] = {"row_smoothness": row_smoothness, "effective_batch_size": size}
    if measured := curvature or instance.data_curvature:
        fields["measured_condition_number"] = measured.condition_number
        fields["rank"] = measured.rank
    if curvature is not None:
        largest, smallest = curvature.smoothness, curvature.strong_convexity
        is_exact = instance.model.quadratic and curvature.rank is not None
        fields["smoothness"], fields["strong_convexity"] = largest, smallest if is_exact else None
    else:
        largest, smallest = instance.estimated_smoothness if fitted else 1.0, 0.0
    quadratic = instance.model.quadratic and size is None
    constants = Constants(largest, smallest, row_smoothness, quadratic, (size, n) if size else None)

    rate = (rate or kind.auto_rate(options, constants)) * factors.lr_scale
    beta = kind.momentum(options, constants)
    limit = kind.stability_limit(options, constants) if quadratic and recipe.keeps_theory else None
    fields["effective_lr"] = rate if kind.info.takes_rate else None
    fields["effective_beta"], fields["stability_limit"] = beta, limit
    fields["predicted_stable"] = None if limit is None else rate < limit
    model = instance.model
    reduced = is_reduced(factors.engine, factors.dtype, model, size) and not instance.data.sparse
    fields["effective_engine"] = "reduced" if reduced else "rows"
    fields["seconds_basis"] = SecondsBasis.PROJECTED if reduced else SecondsBasis.MEASURED
    if not model.runs_users_code:
        fields["effective_intercept"] = factors.has_intercept or model.has_biases
    settings = RunSettings(
        options, beta, size, most_steps(factors), factors.seed, recipe, factors.passes
    )
    return settings, rate, fields
