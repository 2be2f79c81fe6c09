"""The median and the quartiles of each group's traces, on a common grid of work."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from optsweep_core.analysis.grouping import grouped, numbered
from optsweep_core.analysis.query import Query, Unanswerable
from optsweep_core.analysis.tables import finite
from optsweep_core.analysis.trace_columns import WORK, seconds_along
from optsweep_core.domain.runs.further_metrics import higher_is_better
from optsweep_core.domain.text.labels import counted

# A further metric is only taken at some steps, and these at all of them.
USUAL_COLUMNS = ("relative_gap", "loss", "gradient_norm")
# The field of a run that says how far it goes along each kind of work.
TOTALS = {"passes": "data_passes", "steps": "steps_taken", "seconds": "seconds"}
MOST_GROUPS = 2000
MOST_POINTS = 64
# A diverged run is followed until its loss is this many times its start.
RUNAWAY = 1e3


def curve_columns(work: str) -> tuple[str, ...]:
    """What the runs must be loaded with."""
    return "id", TOTALS[work]


def median_curves(
    query: Query,
    runs: pl.DataFrame,
    by: Sequence[str],
    work: str,
    columns: Sequence[str],
    per_group: Mapping[str, pl.Expr],
    *,
    evenly: bool = False,
) -> list[pl.DataFrame]:
    """A table for each of these columns of the traces. All have the same rows in the same order.

    Unless they are spread `evenly`, half of the points crowd toward the start.
    """
    total, (x, _) = TOTALS[work], WORK[work]
    groups = grouped(runs, by, runs=pl.len(), end=pl.max(total).fill_null(0), **per_group)
    query.limit(groups.height, MOST_GROUPS)
    finest = None if work == "seconds" else min(query.source.controls.record_every or 1, 1)
    curves = [
        [_Curves(count, _grid(end, finest, evenly)) for _ in columns]
        for count, end in groups.select("runs", "end").rows()
    ]
    members = numbered(runs, groups, by)
    homes = dict(zip(members["id"], members.select("group", "diverged", total).rows(), strict=True))
    with np.errstate(all="ignore"):
        for run, trace in query.source.traces(homes):
            group, diverged, end = homes[run]
            spent = seconds_along(trace, end) if work == "seconds" else trace[x]
            kept = _until_lost(trace["loss"]) if diverged else None
            for curve, column in zip(curves[group], columns, strict=True):
                curve.add(spent[:kept], trace[:kept], column, diverged)
        parts = [[curve.quartiles(x) for curve in own] for own in zip(*curves, strict=True)]

    places = np.repeat(np.arange(groups.height), [part.height for part in parts[0]])
    labels = [groups[name][places] for name in (*by, *per_group)]
    query.notes.append(
        "A run that has ended keeps its last value. One that has diverged counts as the worst."
    )
    return [pl.concat(own).with_columns(labels).select(*by, pl.exclude(by)) for own in parts]


def holding(query: Query, runs: pl.DataFrame, metric: str) -> pl.DataFrame:
    """The runs that recorded this metric. One that overflowed has its name, but no last value."""
    named = pl.col("metrics").str.contains(f'"{metric}":', literal=True)
    valued = pl.col(metric).is_not_null() | (pl.col("stop_reason") == "non_finite")
    ids = query.frame("id", "metrics", metric, "stop_reason").filter(named, valued)
    kept = runs.join(ids, "id", "semi", maintain_order="left")
    if kept.is_empty():
        raise Unanswerable(f"None of these runs recorded {metric}.")
    if left_out := runs.height - kept.height:
        query.notes.append(f"{counted(left_out, 'run')} left out, having no {metric}.")
    return kept


def _grid(end: float, finest: float | None, evenly: bool) -> np.ndarray:
    """Its points are multiples of `finest`, if the work has such a unit."""
    unit = finest or end / 1000 or 1.0
    count, half = end / unit, MOST_POINTS // 2
    if count < MOST_POINTS:
        grid = np.arange(count)
    elif evenly:
        grid = np.linspace(0, count, MOST_POINTS).round()
    else:
        grid = np.r_[np.linspace(0, count, half), np.geomspace(1, count, half)].round()
    grid = grid * unit
    return np.unique(np.r_[grid[grid < end * (1 - 1e-12)], end]).astype(float)


def _until_lost(losses: np.ndarray) -> int | None:
    lost = ~(losses <= RUNAWAY * abs(losses[0]))
    return int(lost.argmax()) + 1 if lost.any() else None


class _Curves:
    """One group's traces, resampled as they arrive, so that none is kept whole."""

    def __init__(self, count: int, grid: np.ndarray) -> None:
        self.grid, self._reach = grid, grid * (1 + 1e-12)
        self.values = np.empty((count, len(grid)))
        self.size = 0
        self.losses: list[float] = []

    def add(self, spent: np.ndarray, trace: np.ndarray, column: str, diverged: bool) -> None:
        """A point of the grid takes the last value that the run had paid for by then."""
        row, work, values = self.values[self.size], spent, trace[column]
        if column not in USUAL_COLUMNS:
            taken = ~np.isnan(values)
            taken[0] = True  # Before its first value, a metric has none.
            work, values = work[taken], values[taken]
        row[:] = values[work.searchsorted(self._reach, side="right") - 1]
        if diverged:
            # It ends on the first point of the grid that it does not pass.
            last = min(int(self.grid.searchsorted(spent[-1])), len(row) - 1)
            row[last + 1 :] = -np.inf if higher_is_better(column) else np.inf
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
