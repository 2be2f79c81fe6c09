"""A sweep's runs as they would have been judged under another tolerance, from their traces."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from optsweep_core.analysis.query import Unanswerable
from optsweep_core.analysis.source import RunSource, View
from optsweep_core.analysis.trace_columns import seconds_along
from optsweep_core.domain.runs.outcomes import OutcomeRule, before_last_fifth
from optsweep_core.domain.runs.records import TRACE_POINTS, Outcome, StopReason
from optsweep_core.domain.text.labels import counted, number_text
from optsweep_core.linalg.arrays import Array

JUDGED = {
    "outcome": pl.String,
    "passes_to_tolerance": pl.Float64,
    "seconds_to_tolerance": pl.Float64,
}
EVIDENCE = (
    *("id", "outcome", "stop_reason", "steps_taken", "seconds", "predicted_stable"),
    *("optimal_loss", "baseline_loss", "dtype"),
)


class AtTolerance(View):
    def __init__(self, source: RunSource, tolerance: float, notes: list[str]) -> None:
        super().__init__(source)
        self._notes = notes
        self.controls = source.controls.model_copy(update={"tolerance": tolerance})

    def frame(self, columns: Sequence[str]) -> pl.DataFrame:
        judged = (self._judged[name] for name in columns if name in JUDGED)
        return self._source.frame(columns).with_columns(judged)

    @cached_property
    def _judged(self) -> pl.DataFrame:
        runs, tolerance = self._source.frame(EVIDENCE), self.controls.tolerance
        found, thinned, cut_short = {}, 0, 0
        by_id = runs.rows_by_key("id", named=True, unique=True)
        with np.errstate(all="ignore"):
            for run_id, trace in self._source.traces(by_id):
                run = by_id[run_id]
                found[run_id] = outcome, passes, _ = _judge(run, trace, tolerance)
                thinned += passes is not None and run["steps_taken"] >= TRACE_POINTS
                cut_short += (
                    run["stop_reason"] == StopReason.TOLERANCE and outcome != Outcome.CONVERGED
                )
        if cut_short:
            raise Unanswerable(
                f"{counted(cut_short, 'run')} stopped at the spec's tolerance, short of "
                f"{number_text(tolerance)}. Run the sweep again with that tolerance."
            )
        if thinned:
            self._notes.append(
                f"The traces of {counted(thinned, 'run')} are thinned, so their cost to the "
                "tolerance is that of the first stored point within it."
            )
        return pl.DataFrame([found[run_id] for run_id in by_id], JUDGED, orient="row")


def _judge(
    run: dict[str, Any], trace: Array, tolerance: float
) -> tuple[str, float | None, float | None]:
    """As the worker does, by whole steps and the last point."""
    seconds = seconds_along(trace, run["seconds"])
    judged = trace["step"] % 1 == 0
    judged[-1] = True
    trace, seconds = trace[judged], seconds[judged]
    losses = trace["loss"]
    rule = OutcomeRule(
        losses[0], run["optimal_loss"], run["baseline_loss"], tolerance, run["dtype"]
    )
    earlier = losses[trace["step"].searchsorted(before_last_fifth(run["steps_taken"]))]
    reached, norm = rule.reached(losses), trace["gradient_norm"][-1]
    outcome = rule.outcome(losses[-1], norm, earlier, run["predicted_stable"], reached[-1])
    if outcome is Outcome.DIVERGED or not reached.any():
        return outcome.value, None, None
    first = reached.argmax()
    return outcome.value, float(trace["data_passes"][first]), float(seconds[first])
