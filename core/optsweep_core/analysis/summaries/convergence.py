"""The median path of each group's runs, with the band between its quartiles."""

from functools import partial

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes

from optsweep_core.analysis.curves import curve_columns, holding, median_curves
from optsweep_core.analysis.fairness import caveats
from optsweep_core.analysis.figures.axes import Scale, work_axis
from optsweep_core.analysis.figures.canvas import Canvas, series_and_facets
from optsweep_core.analysis.figures.spans import mark_exit_below, readable_span
from optsweep_core.analysis.figures.styles import Look, Style
from optsweep_core.analysis.grouping import grouped, parts
from optsweep_core.analysis.query import CLOCK, Finding, Query, SummaryKind
from optsweep_core.analysis.trace_columns import WORK
from optsweep_core.analysis.tuning import RATES, compared_runs, comparing_groups, rate_column
from optsweep_core.domain.text.labels import axis_title, group_text, sentences
from optsweep_core.domain.values import AUTO

# A choice's column in a trace, and its axis title.
METRICS = {
    "gap": ("relative_gap", "Relative gap"),
    "loss": ("loss", "Loss"),
    "gradient_norm": ("gradient_norm", "Gradient norm"),
}
# More bands than this in a panel hide one another.
MOST_BANDS = 6


def column_and_title(metric: str) -> tuple[str, str]:
    """For a choice of `metric`, which may also be a further metric of the runs."""
    return METRICS.get(metric) or (metric, axis_title(metric))


def _find(query: Query) -> Finding:
    by = comparing_groups(query, "condition_number")
    metric, work = query.parameters["metric"], query.parameters["x"]
    by = query.drawable(
        query.frame("optimizer", *by), by, MOST_BANDS * len(query.source.optimizers)
    )
    clock = CLOCK if work == "seconds" else ()
    runs = compared_runs(
        query, by, *curve_columns(work), *clock, "optimizer", "data_passes", "optimal_loss"
    )
    gapless = runs["optimal_loss"].null_count()
    if metric == AUTO:
        metric = "loss" if gapless else "gap"
    if metric == "gap" and gapless:
        runs = query.with_gaps(runs)
    if metric not in METRICS:
        runs = holding(query, runs, metric)
    x_title = WORK[work][1]
    if clock:
        by = [*by, *(name for name in query.clocks(runs) if name not in by)]
        x_title = f"{' or '.join(runs['seconds_basis'].unique().sort())} seconds".capitalize()

    (table,) = median_curves(
        query, runs, by, work, [column_and_title(metric)[0]], rate_column(runs)
    )
    table = table.with_columns(metric=pl.lit(metric))
    if clock and "seconds_basis" not in by:
        table = table.with_columns(seconds_basis=pl.lit(runs["seconds_basis"][0]))
    draw = partial(_draw, table=table, by=by, work=WORK[work][0], x_title=x_title, metric=metric)
    return Finding(by, table, draw, sentences(*caveats(query, runs, seconds=bool(clock))))


def _draw(
    canvas: Canvas, table: pl.DataFrame, by: list[str], work: str, x_title: str, metric: str
) -> None:
    series, facets = series_and_facets(by)
    styles = canvas.styles(table, series)
    scale = Scale.suiting(metric, table["lower_quartile"])
    curves = [
        (scale.places(rows["median"]), bool(rows["diverged"][-1])) for _, rows in parts(table, by)
    ]
    bottom, top = readable_span(scale, curves)
    ends = grouped(table, by, end=pl.max(work))["end"].to_numpy()
    # Methods whose steps differ much in cost share a panel only on a log axis, here of 1 + x/unit.
    unit = 10 ** np.floor(np.log10((ends.min() or 1) / 10)) if work == "seconds" else 1
    logarithmic = ends.max() > 4 * max(np.quantile(ends, 0.25), 8 * unit)

    titles = (x_title, column_and_title(metric)[1])
    for panel, rows in canvas.facets(table, facets, titles):
        scale.axis(panel, (bottom, top))
        if logarithmic:
            work_axis(panel, (0, 1.3 * ends.max()), unit)
        else:
            panel.set_xlim(0, 1.04 * (ends.max() or 1))
            panel.locator_params(axis="x", nbins=5, integer=work != "seconds")
        for group, curve in parts(rows, series):
            x = np.log1p(curve[work].to_numpy() / unit) if logarithmic else curve[work].to_numpy()
            label = group_text(group)
            _draw_curve(canvas, panel, curve, x, label, styles[label], scale)
        if len(styles) > MOST_BANDS:
            for band in panel.collections:
                band.set_alpha(0.05)
    canvas.explain("Lines are medians, and bands run between the quartiles.")


def _draw_curve(
    canvas: Canvas,
    panel: Axes,
    curve: pl.DataFrame,
    x: np.ndarray,
    label: str,
    style: Style,
    scale: Scale,
) -> None:
    bottom, top = panel.get_ylim()
    median, lower, upper = (
        np.maximum(scale.places(curve[name]), 2 * bottom - top)
        for name in ("median", "lower_quartile", "upper_quartile")
    )
    alive = ~np.isnan(median)
    lost = np.diff(curve["diverged"].to_numpy(), prepend=0) > 0
    last = int(alive.sum()) - 1
    ends_lost = last >= 0 and 2 * curve["diverged"][-1] >= curve["runs"][0]
    (line,) = panel.plot(
        x,
        median,
        color=style.colour,
        ls=style.dash,
        marker=style.marker,
        markevery=[] if ends_lost or last < 0 else [last],
        ms=4,
    )
    canvas.name(label, line)
    mark_exit_below(canvas, panel, x, median, style)
    panel.fill_between(x, lower, np.fmin(upper, top), alive, color=style.colour, alpha=0.14, lw=0)
    mark: Look = {"color": style.colour, "clip_on": False, "zorder": 4}
    if ends_lost:
        # Where the line leaves the panel, if it does before its end.
        leaves = median[last] > top and last > 0
        place = np.interp(top, median[last - 1 : last + 1], x[last - 1 : last + 1]) if leaves else 0
        panel.plot(place if leaves else x[last], min(median[last], top), "x", ms=6, mew=1.6, **mark)
        lost[last] = False
    if lost.any():
        panel.plot(x[lost], np.full(lost.sum(), top), "x", ms=3, mew=0.8, **mark)
    if curve["diverged"][-1]:
        canvas.explain(
            "A large × ends a line once half its runs have diverged; "
            "small ones on the top edge mark where other runs did."
        )


CONVERGENCE = SummaryKind(
    "convergence",
    "Convergence",
    "The gap, the loss or the gradient norm against work, as a median with a quartile band.",
    _find,
    {"metric": (AUTO, *METRICS), "x": tuple(WORK)} | RATES,
    {"seconds": "seconds"},
    takes_metrics=True,
)
