"""Turns a run's record into its measures and its trace."""

import math
from typing import Any

import numpy as np
from scipy.linalg.blas import dnrm2

from optsweep_core.data.arrays import Array
from optsweep_core.domain.outcomes import Yardstick
from optsweep_core.domain.runs import TRACE_COLUMNS, TRACE_POINTS, Outcome, StopReason
from optsweep_core.training.loop import Record


def measures(
    record: Record, yardstick: Yardstick, stable: bool | None
) -> tuple[dict[str, Any], Array]:
    """The fields of `Result` that follow from the record, and the trace."""
    losses, norms = record.losses, record.gradient_norms
    steps, gaps = len(losses) - 1, yardstick.gap(losses)
    earlier = losses[steps - math.ceil(steps / 5)]
    outcome = yardstick.outcome(losses[-1], norms[-1], earlier, stable)
    reached = yardstick.reached(losses)
    first = reached.argmax()
    arrived = reached[first] and outcome is not Outcome.DIVERGED
    fields = {
        "outcome": outcome,
        "stop_reason": record.stop_reason,
        "steps_taken": steps,
        "initial_loss": losses[0],
        "final_loss": losses[-1],
        "optimal_loss": yardstick.optimal_loss,
        "baseline_loss": yardstick.baseline_loss,
        "relative_gap": gaps[-1],
        "oscillation": _oscillation(losses),
        "mean_gradient_norm": (norms / len(norms)).sum(),
        "final_gradient_norm": norms[-1],
        "data_passes": record.passes[-1],
        "passes_to_tolerance": record.passes[first] if arrived else None,
        "seconds": record.seconds[-1],
        "seconds_to_tolerance": record.seconds[first] if arrived else None,
    }
    if record.stop_reason is StopReason.NON_FINITE:
        fields["note"] = f"The {_mishap(record)} in {yardstick.dtype} at step {steps}."
    columns = {
        "step": np.arange(steps + 1.0),
        "loss": losses,
        "gradient_norm": norms,
        "data_passes": record.passes,
        "relative_gap": gaps,
    }
    trace = np.array([columns[name] for name in TRACE_COLUMNS]).T
    return fields, np.ascontiguousarray(trace[_kept(steps)] if steps >= TRACE_POINTS else trace)


def _mishap(record: Record) -> str:
    """An overflowing sum is infinite or NaN by the order of its terms, so the weights decide."""
    if np.isnan(record.weights).any():
        return "weights became NaN"
    return "gradient overflowed" if math.isfinite(record.losses[-1]) else "loss overflowed"


def _oscillation(losses: Array) -> float | None:
    """The deviation of consecutive differences, by a norm that cannot overflow early."""
    steps = len(losses) - 1
    if steps < 2:
        return None
    centred = losses[1:] - losses[:-1] - (losses[-1] - losses[0]) / steps
    return float(dnrm2(centred / math.sqrt(steps)))


def _kept(steps: int) -> Array:
    """Every early step, where most happens, and then even strides to the last."""
    early = TRACE_POINTS // 10
    later = np.linspace(early, steps, TRACE_POINTS - early).round()
    return np.concatenate([np.arange(early), later.astype(int)])
