"""The median path of each group's runs, with the band between its quartiles."""

from functools import partial

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes

from optsweep_core.analysis.fairness import caveats
from optsweep_core.analysis.figures.axes import Scale, logs, span
from optsweep_core.analysis.figures.canvas import Canvas, series_and_facets
from optsweep_core.analysis.figures.styles import Look, Style
from optsweep_core.analysis.further_metrics import higher_is_better
from optsweep_core.analysis.grouping import grouped, numbered, parts
from optsweep_core.analysis.query import Finding, Query, SummaryKind, Unanswerable
from optsweep_core.analysis.tables import finite
from optsweep_core.analysis.tuning import RATES, compared_runs, comparing_groups, rate_column
from optsweep_core.domain.text.labels import axis_title, counted, group_text, number_text, sentences
from optsweep_core.domain.values import AUTO

# A choice's column in a trace, and its axis title.
METRICS = {
    "gap": ("relative_gap", "Relative gap"),
    "loss": ("loss", "Loss"),
    "gradient_norm": ("gradient_norm", "Gradient norm"),
}
# A further metric is only taken at some steps, and these at all of them.
USUAL_COLUMNS = {column for column, _ in METRICS.values()}
WORK = {"passes": ("data_passes", "Data passes"), "steps": ("step", "Steps")}
MOST_GROUPS = 2000
MOST_POINTS = 64
# More bands than this in a panel hide one another.
MOST_BANDS = 6
# A diverged run is followed until its loss is this many times its start.
RUNAWAY = 1e3
# Curves go no further than this below their start: the rest is rounding.
DECADES_SHOWN = 16


def column_and_title(metric: str) -> tuple[str, str]:
    """For a choice of `metric`, which may also be a further metric of the runs."""
    return METRICS.get(metric) or (metric, axis_title(metric))


def _find(query: Query) -> Finding:
    by = comparing_groups(query, "condition_number")
    metric, work = query.parameters["metric"], query.parameters["x"]
    budget = "data_passes" if work == "passes" else "steps_taken"
    by = query.drawable(
        query.frame("optimizer", *by), by, MOST_BANDS * len(query.source.optimizers)
    )
    runs = compared_runs(query, by, "id", "optimizer", budget, "data_passes", "optimal_loss")
    gapless = runs["optimal_loss"].null_count()
    if metric == AUTO:
        metric = "loss" if gapless else "gap"
    if metric == "gap" and gapless:
        runs = query.with_gaps(runs)
    if metric not in METRICS:
        runs = _holding(query, runs, metric)

    rate = rate_column(runs)
    groups = grouped(runs, by, runs=pl.len(), budget=pl.max(budget).fill_null(0), **rate)
    query.limit(groups.height, MOST_GROUPS)
    curves = [_Curves(count, end) for count, end in groups.select("runs", "budget").rows()]
    members = numbered(runs, groups, by)
    homes = dict(zip(members["id"], members.select("group", "diverged").rows(), strict=True))
    x, (y, _) = WORK[work][0], column_and_title(metric)
    with np.errstate(all="ignore"):
        for run, trace in query.source.traces(homes):
            group, diverged = homes[run]
            curves[group].add(_until_lost(trace) if diverged else trace, x, y, diverged)
        points = [curve.quartiles(x) for curve in curves]

    places = np.repeat(np.arange(groups.height), [part.height for part in points])
    table = pl.concat(points).with_columns(groups[name][places] for name in (*by, *rate))
    table = table.select(*by, pl.exclude(by), metric=pl.lit(metric))
    query.notes.append(
        "A run that has ended keeps its last value. One that has diverged counts as the worst."
    )
    draw = partial(_draw, table=table, by=by, work=work, metric=metric)
    return Finding(by, table, draw, sentences(*caveats(query, runs)))


def _holding(query: Query, runs: pl.DataFrame, metric: str) -> pl.DataFrame:
    """The runs that recorded this metric. In a sweep over models or splits, some may not have."""
    ids = query.frame("id", "metrics").filter(
        pl.col("metrics").str.contains(f'"{metric}":', literal=True)
    )
    holding = runs.join(ids, "id", "semi", maintain_order="left")
    if holding.is_empty():
        raise Unanswerable(f"None of these runs recorded {metric}.")
    if left_out := runs.height - holding.height:
        query.notes.append(f"{counted(left_out, 'run')} left out, having no {metric}.")
    return holding


def _until_lost(trace: np.ndarray) -> np.ndarray:
    loss = trace["loss"]
    lost = ~(loss <= RUNAWAY * abs(loss[0]))
    return trace[: lost.argmax() + 1] if lost.any() else trace


class _Curves:
    """One group's traces, resampled as they arrive, so that none is kept whole."""

    def __init__(self, count: int, end: float) -> None:
        if end < MOST_POINTS:
            grid = np.arange(end)
        else:
            half = MOST_POINTS // 2
            grid = np.r_[np.linspace(0, end, half), np.geomspace(1, end, half)].round()
        self.grid = np.unique(np.r_[grid[grid < end], end]).astype(float)
        self.values = np.empty((count, len(self.grid)))
        self.size = 0
        self.losses: list[float] = []

    def add(self, trace: np.ndarray, x: str, y: str, diverged: bool) -> None:
        """A point of the grid takes the last value that the run had paid for by then."""
        row = self.values[self.size]
        work, values = trace[x], trace[y]
        if y not in USUAL_COLUMNS and (taken := ~np.isnan(values)).any():
            work, values = work[taken], values[taken]
        row[:] = values[work.searchsorted(self.grid, side="right") - 1]
        if diverged:
            # It ends on the first point of the grid that it does not pass.
            last = min(int(self.grid.searchsorted(trace[x][-1])), len(row) - 1)
            row[last + 1 :] = -np.inf if higher_is_better(y) else np.inf
            self.losses.append(self.grid[last])
        self.size += 1

    def quartiles(self, work: str) -> pl.DataFrame:
        values = np.sort(self.values, axis=0)
        columns = {
            work: self.grid,
            "runs": np.full(len(self.grid), self.size),
            "diverged": np.searchsorted(np.sort(self.losses), self.grid, side="right"),
        }
        for name, share in (("median", 0.5), ("lower_quartile", 0.25), ("upper_quartile", 0.75)):
            # numpy's quantile is NaN next to an infinite value, even one that has no weight.
            rank, weight = divmod(share * (self.size - 1), 1)
            pair = values[int(rank) : int(rank) + 2]
            columns[name] = pair[0] * (1 - weight) + pair[1] * weight if weight else pair[0]
        return finite(pl.DataFrame(columns))


def _draw(canvas: Canvas, table: pl.DataFrame, by: list[str], work: str, metric: str) -> None:
    work, x_title = WORK[work]
    series, facets = series_and_facets(by)
    if series and facets and table.n_unique(series) > MOST_BANDS >= table.n_unique(facets[:1]):
        series, facets = facets[:1], [*series, *facets[1:]]
    styles = canvas.styles(table, series)
    scale = Scale.suiting(metric, table["lower_quartile"])
    starts = scale.places(table.filter(pl.col(work) == 0)["median"])
    floor, ceiling = span(starts)
    floor -= DECADES_SHOWN if scale.logarithmic else np.inf
    shown = scale.places(table.select("median", "lower_quartile").to_numpy())
    bottom, top = scale.span(np.maximum(shown, floor), starts)
    if table["diverged"].sum() and scale.logarithmic:
        top = min(
            max(top, ceiling), max(ceiling + 4, *span(logs(table.filter(diverged=0)["median"])))
        )
    ends = grouped(table, by, end=pl.max(work))["end"].to_numpy()
    # Methods whose steps differ much in cost share a panel only on a log axis, here of 1 + x.
    logarithmic = ends.max() > 4 * max(np.quantile(ends, 0.25), 8)

    titles = (x_title, column_and_title(metric)[1])
    for panel, rows in canvas.facets(table, facets, titles):
        scale.axis(panel, (bottom, top))
        if logarithmic:
            decades = range(0, int(np.log10(ends.max())) + 1, 1 + int(ends.max() >= 1e5))
            ticks = [0, *(10**power for power in decades)]
            panel.set_xticks(np.log1p(ticks), map(number_text, ticks))
            panel.set_xlim(0, 1.04 * np.log1p(ends.max()))
        else:
            panel.set_xlim(0, 1.04 * max(ends.max(), 1))
            panel.locator_params(axis="x", nbins=5, integer=True)
        for group, curve in parts(rows, series):
            x = np.log1p(curve[work].to_numpy()) if logarithmic else curve[work].to_numpy()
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
        np.maximum(scale.places(curve[name]), bottom)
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
    takes_metrics=True,
)
