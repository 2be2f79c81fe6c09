"""Turns histories into results and traces, for one run or for all that ended at one step."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from optsweep_core.devices.cpu import CPU
from optsweep_core.domain.runs.outcomes import OutcomeRule, before_last_fifth
from optsweep_core.domain.runs.records import (
    TRACE_POINTS,
    Outcome,
    Result,
    StopReason,
    null_unless_finite,
)
from optsweep_core.linalg.arrays import Array
from optsweep_core.linalg.tables import named_columns
from optsweep_core.models.instance import Instance
from optsweep_core.problems.base import Objective
from optsweep_core.training.loop import History
from optsweep_core.training.recorder import Recorder

Done = tuple[Result, Array]
"""A result, and its trace as a structured array."""


class Judge(NamedTuple):
    """What the runs on one problem are judged by."""

    instance: Instance
    problem: Objective
    rule_from: Callable[[float], OutcomeRule]

    def conclude(
        self,
        history: History,
        known: Sequence[dict[str, Any]],
        recorders: Sequence[Recorder | None],
    ) -> list[Done]:
        """`known` has each run's fields that do not follow from the history, which may have a row
        for each run."""
        model, reference = self.instance.model, self.instance.reference
        points = _points(history, len(known))
        rule, weights = self.rule_from(points[1, 0, 0]), np.atleast_2d(history.weights)
        optimum = reference.optimum and reference.optimum.weights
        results = []
        for fields, found, last, recorder in zip(
            known, _measures(points, rule, known), weights, recorders, strict=True
        ):
            found["stop_reason"], loss = history.stop_reason, found["final_loss"]
            if history.stop_reason is StopReason.NON_FINITE:
                found["note"] = (
                    f"The {_mishap(last, loss)} in {rule.dtype} at step {found['steps_taken']}."
                )
            else:
                found["note"] = model.note(reference, loss)
            if optimum is not None:
                found["parameter_error"] = CPU.norm(self.problem.as_weights(last) - optimum)
            metrics = null_unless_finite(recorder.last()) if recorder else {}
            results.append(Result(**null_unless_finite(fields | found), metrics=metrics))
        return list(zip(results, _traces(points, history, rule, recorders), strict=True))

    def trace(self, history: History, recorder: Recorder | None) -> Array:
        """Of one run, which need not have ended."""
        rule = self.rule_from(history.losses[0])
        trace: Array = _traces(_points(history, 1), history, rule, [recorder])[0]
        return trace


def _points(history: History, runs: int) -> Array:
    points = np.empty((5, runs, len(history.steps)))
    for column, values in zip(points, history[:5], strict=True):
        column[:] = values
    return points


def _measures(
    points: Array, rule: OutcomeRule, known: Sequence[dict[str, Any]]
) -> list[dict[str, Any]]:
    _, losses, norms, passes, seconds = points
    steps, reached = losses.shape[1] - 1, rule.reached(losses)
    first = np.arange(len(losses)), reached.argmax(1)
    columns = {
        "final_loss": losses[:, -1],
        "relative_gap": rule.gap(losses[:, -1]),
        "oscillation": _oscillations(losses),
        "mean_gradient_norm": (norms / (steps + 1)).sum(1),
        "final_gradient_norm": norms[:, -1],
        "data_passes": passes[:, -1],
        "passes_to_tolerance": np.where(reached[first], passes[first], np.nan),
        "seconds": seconds[:, -1],
        "seconds_to_tolerance": np.where(reached[first], seconds[first], np.nan),
    }
    shared = {
        "steps_taken": steps,
        "initial_loss": rule.initial_loss,
        "optimal_loss": rule.optimal_loss,
        "baseline_loss": rule.baseline_loss,
    }
    rows = [
        dict(zip(columns, row, strict=True), **shared)
        for row in np.array([*columns.values()]).T.tolist()
    ]
    verdicts = zip(
        rows,
        known,
        reached[:, -1].tolist(),
        losses[:, before_last_fifth(steps)].tolist(),
        strict=True,
    )
    for row, fields, has_arrived, earlier in verdicts:
        row["outcome"] = rule.outcome(
            row["final_loss"],
            row["final_gradient_norm"],
            earlier,
            fields["predicted_stable"],
            has_arrived,
        )
        if row["outcome"] is Outcome.DIVERGED:
            row["passes_to_tolerance"] = row["seconds_to_tolerance"] = None
    return rows


def _traces(
    points: Array, history: History, rule: OutcomeRule, recorders: Sequence[Recorder | None]
) -> Array:
    """A row for each run. A long run's trace is thinned."""
    if len(history.within_epochs):
        points = np.dstack([points, history.within_epochs.T[:, None]])
        points = points[..., points[0, 0].argsort()]
    steps, losses, gradient_norms, passes, seconds = points
    columns = {
        "step": steps,
        "loss": losses,
        "gradient_norm": gradient_norms,
        "data_passes": passes,
        "relative_gap": rule.gap(losses),
        "seconds": seconds,
    }
    taken = [recorder.values if recorder else {} for recorder in recorders]
    recorded, count = steps[0].searchsorted(list(taken[0])), steps.shape[1]
    for name in recorders[0].last() if recorders[0] else ():
        columns[name] = np.full(steps.shape, np.nan)
        columns[name][:, recorded] = [[found[name] for found in own.values()] for own in taken]
    if count > TRACE_POINTS:
        kept = _kept_steps(count - 1, recorded)
        columns = {name: values[:, kept] for name, values in columns.items()}
    return named_columns(columns)


def _mishap(weights: Array, loss: float) -> str:
    """An overflowing sum is infinite or NaN by the order of its terms, so the weights decide."""
    if np.isnan(weights).any():
        return "weights became NaN"
    return "gradient overflowed" if math.isfinite(loss) else "loss overflowed"


def _oscillations(losses: Array) -> Array:
    """The deviation of consecutive differences, by a norm that cannot overflow early."""
    steps = losses.shape[1] - 1
    if steps < 2:
        return np.full(len(losses), np.nan)
    centred = losses[:, 1:] - losses[:, :-1] - (losses[:, -1:] - losses[:, :1]) / steps
    return np.asarray(CPU.norm(centred / math.sqrt(steps)))


def _kept_steps(last: int, recorded: Array) -> Array:
    """Every early step, where most happens, and then even strides to the last.

    Up to half of the points go to steps at which further metrics were taken.
    """
    early, room = TRACE_POINTS // 10, TRACE_POINTS // 2
    if len(recorded) > room:
        recorded = recorded[np.linspace(0, len(recorded) - 1, room).round().astype(int)]
    later = np.linspace(early, last, TRACE_POINTS - early - len(recorded)).round().astype(int)
    return np.unique(np.concatenate([np.arange(early), later, recorded]))
