"""How runs end: the share with each outcome."""

from functools import partial

import numpy as np
import polars as pl

from optsweep_core.analysis.fairness import unlike_rates
from optsweep_core.analysis.figures.axes import share_axis
from optsweep_core.analysis.figures.canvas import Canvas
from optsweep_core.analysis.figures.rows import MOST_ROWS, row_labels, row_panels
from optsweep_core.analysis.figures.styles import OUTCOME_COLOURS, text_on
from optsweep_core.analysis.grouping import grouped, ordered
from optsweep_core.analysis.intervals import estimates
from optsweep_core.analysis.query import Finding, Query, SummaryKind


def _find(query: Query) -> Finding:
    by = query.optimizer_and("condition_number")
    runs = query.load(*by)
    by, tables = query.drawable(runs, by, MOST_ROWS), []
    for outcome in OUTCOME_COLOURS:
        ended_so = pl.col("outcome") == outcome
        counts = grouped(runs, by, outcome=pl.lit(outcome), runs=pl.len(), count=ended_so.sum())
        tables.append(counts.hstack(estimates(runs, by, rates={"share": ended_so})))
    table = ordered(pl.concat(tables), by)
    return Finding(by, table, partial(_draw, table=table, by=by), unlike_rates(query, by))


def _draw(canvas: Canvas, table: pl.DataFrame, by: list[str]) -> None:
    groups = table.gather_every(len(OUTCOME_COLOURS))
    (panel,) = row_panels(canvas, row_labels(groups, by))
    places, left = np.arange(groups.height), np.zeros(groups.height)
    for outcome, colour in OUTCOME_COLOURS.items():
        rows = table.filter(outcome=outcome)
        share = rows["share"].to_numpy()
        if not (held := share > 0).any():
            continue
        bars = panel.barh(places[held], share[held], 0.78, left[held], color=colour)
        canvas.name(outcome, bars[0])
        for place in np.flatnonzero(share >= 0.06).tolist():
            middle, count = left[place] + share[place] / 2, f"{rows['count'][place]:,}"
            panel.text(middle, place, count, ha="center", va="center", size=6.5, c=text_on(colour))
        left = left + share
    share_axis(panel, "x", 1.0)
    panel.set_xlabel("Share of runs")
    canvas.explain("Numbers count runs.")


OUTCOMES = SummaryKind(
    "outcomes",
    "Outcomes",
    "The share of runs that converged, were improving, stalled, were transient or diverged.",
    _find,
    column_kinds={"share": "share"},
)
