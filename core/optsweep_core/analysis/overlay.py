"""The curves of chosen runs, from any sweeps, on one pair of axes."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from optsweep_core.analysis.figures.axes import Scale
from optsweep_core.analysis.figures.canvas import Canvas, Palette
from optsweep_core.analysis.figures.options import FigureOptions
from optsweep_core.analysis.figures.spans import mark_exit_below, readable_span
from optsweep_core.analysis.figures.styles import Look, nth_style
from optsweep_core.analysis.summaries.convergence import METRICS, column_and_title
from optsweep_core.analysis.tables import csv_bytes
from optsweep_core.analysis.trace_columns import WORK
from optsweep_core.domain.errors import Invalid, nearest, shown
from optsweep_core.domain.runs.records import Outcome, RunDetail
from optsweep_core.domain.specs.factors import FACTORS, UNLIKE_LOSSES
from optsweep_core.domain.text.labels import group_text, listed
from optsweep_core.domain.values import AUTO, Scalar
lazy from optsweep_core.analysis.figures.output import figure_bytes


def differing_factors(runs: Sequence[RunDetail]) -> list[str]:
    names = (name for name in FACTORS if len({getattr(run, name) for run in runs}) > 1)
    return sorted(names, key=lambda name: name != "optimizer")


def legend_labels(runs: Sequence[RunDetail]) -> list[str]:
    """What tells each run from the others, or failing that, its id."""
    names = differing_factors(runs) or ["optimizer"]
    labels = [group_text(_levels(run, names)) for run in runs]
    return [
        f"{label} (run {run.id})" if labels.count(label) > 1 else label
        for run, label in zip(runs, labels, strict=True)
    ]


def metrics_of(runs: Sequence[RunDetail]) -> list[str]:
    further = (name for run in runs if run.trace for name in run.trace.model_extra or ())
    return [AUTO, *METRICS, *dict.fromkeys(further)]


def overlay(
    runs: Sequence[RunDetail], metric: str, work: str, format: str, options: FigureOptions
) -> bytes:
    """A figure, or as `csv` its numbers."""
    if metric not in (known := metrics_of(runs)):
        raise Invalid(
            f"these runs have no {shown(metric)}", field="metric", fix=nearest(metric, known)
        )
    if metric == AUTO:
        has_gaps = all(any(run.trace.relative_gap) for run in runs if run.trace)
        metric = "gap" if has_gaps else "loss"
    (column, title), (x, x_title) = column_and_title(metric), WORK[work]
    curves, lacking = [], []
    for run, label in zip(runs, legend_labels(runs), strict=True):
        columns = run.trace.model_dump() if run.trace else {}
        if x not in columns or not any(value is not None for value in columns.get(column, ())):
            lacking.append(str(run.id))
            continue
        curve = pl.DataFrame(
            {name: pl.Series(columns[name], dtype=pl.Float64) for name in (x, column)}
        )
        named = curve.select(pl.lit(run.id).alias("run"), pl.lit(label).alias("label"), pl.all())
        curves.append((run, named.drop_nulls()))
    if format == "csv":
        return csv_bytes(pl.concat([one for _, one in curves] or [pl.DataFrame({"run": []})]))
    notes = _caveats(runs, lacking, column, x)
    draw = partial(_draw, curves=curves, metric=metric, titles=(x_title, title)) if curves else None
    verdict = None if curves else f"None of these runs has a curve of {column} against {x}."
    return figure_bytes(
        draw,
        f"Runs {listed(str(run.id) for run in runs)}",
        verdict,
        Palette(),
        format,
        options,
        notes,
    )


def _levels(run: RunDetail, names: Sequence[str]) -> dict[str, Scalar]:
    """`auto` gives the rate that it chose. A factor with no meaning for the run is left out."""
    levels = {name: getattr(run, name) for name in names}
    if "lr" in levels and run.lr is None and run.effective_lr:
        levels["lr"] = float(f"{run.effective_lr / run.lr_scale:.3g}")
    return {name: value for name, value in levels.items() if value is not None}


def _caveats(runs: Sequence[RunDetail], lacking: list[str], column: str, x: str) -> list[str]:
    notes = []
    if unfinished := [str(run.id) for run in runs if run.trace and not run.outcome]:
        notes.append(f"Partial: run {listed(unfinished)} has not ended.")
    if lacking:
        notes.append(f"Partial: run {listed(lacking)} has no such curve, and is left out.")
    if column != "relative_gap" and set(UNLIKE_LOSSES) & set(differing_factors(runs)):
        notes.append("These runs are on different problems, whose losses are not comparable.")
    if x == "seconds" and len({(run.hardware, run.seconds_basis) for run in runs}) > 1:
        notes.append(
            "These seconds differ in hardware, or in whether they were measured or projected."
        )
    return notes


def _draw(
    canvas: Canvas,
    curves: list[tuple[RunDetail, pl.DataFrame]],
    metric: str,
    titles: tuple[str, str],
) -> None:
    ((panel, _),) = canvas.facets(curves[0][1], [], titles)
    scale = Scale.suiting(metric, *(curve[:, -1] for _, curve in curves))
    places = [
        (scale.places(curve[:, -1]), run.outcome is Outcome.DIVERGED) for run, curve in curves
    ]
    bottom, top = readable_span(scale, places)
    scale.axis(panel, (bottom, top))
    for number, ((_, curve), (y, diverged)) in enumerate(zip(curves, places, strict=True)):
        style, x, y = nth_style(number), curve[:, -2].to_numpy(), np.maximum(y, 2 * bottom - top)
        look: Look = {"marker": style.marker, "markevery": [len(x) - 1], "ms": 4}
        canvas.name(
            curve["label"][0], panel.plot(x, y, color=style.colour, ls=style.dash, **look)[0]
        )
        mark_exit_below(canvas, panel, x, y, style)
        if diverged:
            out = min([*np.flatnonzero(y > top)[:1], len(y) - 1])
            place = np.interp(top, y[max(out - 1, 0) : out + 1], x[max(out - 1, 0) : out + 1])
            panel.plot(
                place, min(y[out], top), "x", color=style.colour, ms=6, mew=1.6, clip_on=False
            )
            canvas.explain("× ends a run that diverged, by the growth rule.")
    panel.set_xlim(0, 1.04 * (max(curve[-1, -2] for _, curve in curves) or 1))
