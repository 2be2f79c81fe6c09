"""What each optimizer spends, beside how often it fails. Counted work comes before seconds."""

import math
from functools import partial

import numpy as np
import polars as pl

from optsweep_core.analysis.fairness import caveats
from optsweep_core.analysis.figures.axes import log_axis, logs, share_axis, span
from optsweep_core.analysis.figures.canvas import Canvas
from optsweep_core.analysis.figures.groups import INTERVALS
from optsweep_core.analysis.figures.rows import row_labels, row_panels, value_column
from optsweep_core.analysis.figures.styles import INK, RULE
from optsweep_core.analysis.grouping import grouped
from optsweep_core.analysis.intervals import estimates
from optsweep_core.analysis.query import CLOCK, Finding, Query, SummaryKind
from optsweep_core.analysis.tuning import RATES, compared_runs, rate_column
from optsweep_core.domain.text.labels import number_text, percent, sentences

MEASURES = ("gradient_evaluations", "data_passes", "seconds")


def _find(query: Query) -> Finding:
    by = query.groups("optimizer")
    runs = compared_runs(query, by, "optimizer", *MEASURES, *CLOCK)
    by = [*by, *query.clocks(runs)]
    shared = {name: pl.first(name) for name in CLOCK if name not in by}
    tallies = {"runs": pl.len(), "diverged": pl.sum("diverged")}
    # The cost of a run that never converged is only its budget.
    tallies["converged"] = (pl.col("outcome") == "converged").sum()
    counts = grouped(runs, by, **rate_column(runs), **tallies, **shared)
    values = estimates(
        runs,
        by,
        rates={"divergence_rate": pl.col("diverged")},
        means={f"mean_{name}": pl.col(name) for name in MEASURES},
    )
    table = pl.concat([counts.drop(shared), values], how="horizontal")
    table = table.with_columns(counts[name] for name in reversed(shared))
    if runs["diverged"].any():
        query.notes.append("Means are over all runs, and a run ends at its first non-finite loss.")
    verdict = sentences(*caveats(query, runs, seconds=True))
    return Finding(by, table, partial(_draw, table=table, by=by), verdict)


def _draw(canvas: Canvas, table: pl.DataFrame, by: list[str]) -> None:
    passes, seconds, rates = row_panels(canvas, row_labels(table, by), 3)
    names = table["optimizer"] if "optimizer" in by else [None] * table.height
    styles = [canvas.optimizer(name) for name in names]
    places = np.arange(table.height)
    bases = " or\n".join(table["seconds_basis"].drop_nulls().unique().sort())
    for panel, name, title in (
        (passes, "mean_data_passes", "Mean data passes"),
        (seconds, "mean_seconds", f"Mean seconds, {bases}"),
    ):
        mean, low, high = (logs(table[name + end]) for end in ("", "_low", "_high"))
        left, right = span(mean, high)
        left = math.floor(left)
        log_axis(panel, "x", (left, right), most=3)
        panel.hlines(places, left, mean, RULE, lw=1.2)
        panel.hlines(places, np.maximum(low, left), high, INK, lw=0.8)
        for place, style in zip(places, styles, strict=True):
            panel.plot(max(mean[place], left), place, style.marker, color=style.colour)
        value_column(panel, ("" if value is None else number_text(value) for value in table[name]))
        panel.set_xlabel(title)

    rate, low, high = (table[f"divergence_rate{end}"].to_numpy() for end in ("", "_low", "_high"))
    rates.barh(places, rate, 0.6, color=[style.colour for style in styles])
    rates.hlines(places, low, high, INK, lw=0.8)
    share_axis(rates, "x", ticks=3)
    value_column(rates, map(percent, rate))
    rates.set_xlabel("Divergence rate")
    if not np.isnan(low).all():
        canvas.explain(INTERVALS)
    if "hardware" not in by and table["hardware"][0]:
        canvas.explain(f"Hardware: {table['hardware'][0]}.")


COST = SummaryKind(
    "cost",
    "Cost and divergence",
    "Mean gradient evaluations, data passes and seconds a run, beside the divergence rate.",
    _find,
    RATES,
    {"divergence_rate": "share", "mean_seconds": "seconds"},
    ruled=True,
)
