"""Turns a run's history into its measures and its trace."""

import math
from typing import Any

import numpy as np
from scipy.linalg.blas import dnrm2

from optsweep_core.domain.runs.outcomes import OutcomeRule, before_last_fifth
from optsweep_core.domain.runs.records import TRACE_POINTS, Outcome, StopReason
from optsweep_core.linalg.arrays import Array
from optsweep_core.linalg.tables import named_columns
from optsweep_core.training.loop import History
from optsweep_core.training.recorder import Recorder


def measures(history: History, rule: OutcomeRule, stable: bool | None) -> dict[str, Any]:
    """The fields of `Result` that follow from the history."""
    losses, norms = history.losses, history.gradient_norms
    steps, gaps = len(losses) - 1, rule.gap(losses)
    earlier = losses[before_last_fifth(steps)]
    outcome = rule.outcome(losses[-1], norms[-1], earlier, stable)
    reached = rule.reached(losses)
    first = reached.argmax()
    arrived = reached[first] and outcome is not Outcome.DIVERGED
    fields = {
        "outcome": outcome,
        "stop_reason": history.stop_reason,
        "steps_taken": steps,
        "initial_loss": losses[0],
        "final_loss": losses[-1],
        "optimal_loss": rule.optimal_loss,
        "baseline_loss": rule.baseline_loss,
        "relative_gap": gaps[-1],
        "oscillation": _oscillation(losses),
        "mean_gradient_norm": (norms / len(norms)).sum(),
        "final_gradient_norm": norms[-1],
        "data_passes": history.passes[-1],
        "passes_to_tolerance": history.passes[first] if arrived else None,
        "seconds": history.seconds[-1],
        "seconds_to_tolerance": history.seconds[first] if arrived else None,
    }
    if history.stop_reason is StopReason.NON_FINITE:
        fields["note"] = f"The {_mishap(history)} in {rule.dtype} at step {steps}."
    return fields


def trace_of(history: History, rule: OutcomeRule, recorder: Recorder | None) -> Array:
    """A structured array, with a field for each column. A long run's is thinned."""
    points = np.array(history[:5])
    if len(history.within_epochs):
        points = np.hstack([points, history.within_epochs.T])
        points = points[:, points[0].argsort()]
    steps, losses, gradient_norms, passes, seconds = points
    count = len(steps)
    columns = {
        "step": steps,
        "loss": losses,
        "gradient_norm": gradient_norms,
        "data_passes": passes,
        "relative_gap": rule.gap(losses),
        "seconds": seconds,
    }
    taken = recorder.values if recorder else {}
    recorded = steps.searchsorted(list(taken))
    for name in recorder.last() if recorder else ():
        columns[name] = np.full(count, np.nan)
        columns[name][recorded] = [found[name] for found in taken.values()]
    if count > TRACE_POINTS:
        kept = _kept_steps(count - 1, recorded)
        columns = {name: values[kept] for name, values in columns.items()}
    return named_columns(columns)


def _mishap(history: History) -> str:
    """An overflowing sum is infinite or NaN by the order of its terms, so the weights decide."""
    if np.isnan(history.weights).any():
        return "weights became NaN"
    return "gradient overflowed" if math.isfinite(history.losses[-1]) else "loss overflowed"


def _oscillation(losses: Array) -> float | None:
    """The deviation of consecutive differences, by a norm that cannot overflow early."""
    steps = len(losses) - 1
    if steps < 2:
        return None
    centred = losses[1:] - losses[:-1] - (losses[-1] - losses[0]) / steps
    return float(dnrm2(centred / math.sqrt(steps)))


def _kept_steps(last: int, recorded: Array) -> Array:
    """Every early step, where most happens, and then even strides to the last.

    Up to half of the points go to steps at which further metrics were taken.
    """
    early, room = TRACE_POINTS // 10, TRACE_POINTS // 2
    if len(recorded) > room:
        recorded = recorded[np.linspace(0, len(recorded) - 1, room).round().astype(int)]
    later = np.linspace(early, last, TRACE_POINTS - early - len(recorded)).round().astype(int)
    return np.unique(np.concatenate([np.arange(early), later, recorded]))
