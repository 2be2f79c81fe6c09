"""The lowest rate at which each optimizer diverges, beside the limit that theory gives."""

import math
from functools import partial

import numpy as np
import polars as pl

from optsweep_core.analysis.figures.axes import add_strip, in_strip, log_axis, logs, span
from optsweep_core.analysis.figures.canvas import Canvas
from optsweep_core.analysis.figures.groups import arranged
from optsweep_core.analysis.grouping import grouped
from optsweep_core.analysis.query import RATE, Finding, Query, SummaryKind, Unanswerable
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.runs.filters import is_option
from optsweep_core.domain.specs.factors import FACTORS
from optsweep_core.domain.text.labels import counted, group_text, listed, number_text, sentences
from optsweep_core.domain.values import AUTO

CLEAN, UNCLEAN, ABOVE, BELOW = "clean", "not clean", "above the range", "below the range"
ENDS = ("stable_lr", "divergent_lr", "critical_lr")
# A verdict lists so many rates, and leaves more to the table.
MOST_NAMED = 6


def _find(query: Query) -> Finding:
    x, factors = query.parameters["x"], [name for name in query.factors if name not in RATE]
    if {x, *query.groups()} & set(RATE):
        raise Invalid("the rate is what it finds", field="by", fix="Leave out lr and lr_scale")
    by = list(dict.fromkeys(["optimizer", *query.groups(*factors), *[x] * (x != AUTO)]))
    case = list(dict.fromkeys([*by, *factors, "seed"]))
    runs = query.load(*case, "effective_lr", "stability_limit").drop_nulls("effective_lr")
    if runs.n_unique([*case, "effective_lr"]) == runs.n_unique(case):
        raise Unanswerable("One rate shows no edge. Give the spec `search: {kind: critical_lr}`.")

    critical = pl.median("critical_lr")
    found = critical.is_finite()
    table = grouped(
        _edges(runs, case),
        by,
        **{name: pl.when(found).then(pl.median(name)) for name in ENDS},
        stability_limit=pl.median("stability_limit"),
        ratio=pl.when(found).then(critical / pl.median("stability_limit")),
        edge=pl.when(found)
        .then(pl.when(pl.col("clean").all()).then(pl.lit(CLEAN)).otherwise(pl.lit(UNCLEAN)))
        .otherwise(
            pl.when(pl.col("critical_lr").sign().sum() < 0)
            .then(pl.lit(BELOW))
            .otherwise(pl.lit(ABOVE))
        ),
        searches=pl.len(),
        runs=pl.sum("runs"),
    )
    query.notes.append(
        "The critical rate is the geometric mean of the lowest rate that diverged and the highest "
        "stable one below it. The ratio is to theory's limit. Values are medians over searches, "
        "in which one that found no edge counts as lying beyond the range."
    )
    return Finding(by, table, partial(_draw, table=table, by=by, x=x), _verdict(table, by))


def _edges(runs: pl.DataFrame, case: list[str]) -> pl.DataFrame:
    """A row for each search. An edge beyond the range is at plus or minus infinity."""
    rate, stable = pl.col("effective_lr"), ~pl.col("diverged")
    high = rate.filter(~stable).min().fill_null(math.inf)
    edges = runs.group_by(case).agg(
        stable_lr=rate.filter(stable, rate < high).max().fill_null(-math.inf),
        divergent_lr=high,
        clean=~(stable & (rate > high)).any(),
        stability_limit=pl.median("stability_limit"),
        runs=pl.len(),
    )
    low, high = pl.col("stable_lr"), pl.col("divergent_lr")
    return edges.with_columns(critical_lr=pl.when(low > 0).then((low * high).sqrt()).otherwise(low))


def _verdict(table: pl.DataFrame, by: list[str]) -> str | None:
    found, cases = table.drop_nulls("critical_lr"), counted(table.height, "case")
    named = [name for name in by if name == "optimizer" or table[name].n_unique() > 1]

    def remark(edge: str, text: str, advice: str) -> str | None:
        rows = table.filter(edge=edge).select(named).to_dicts()
        which = "; ".join(map(group_text, rows[:3])) + "; and more" * (len(rows) > 3)
        return f"{text} in {len(rows):,} of {cases} ({which}): {advice}." if rows else None

    def extent(values: pl.Series) -> str:
        ends = values.sort()[[0, -1]]
        return " to ".join(dict.fromkeys(number_text(end, 3) for end in ends))

    rates = theory = None
    if found.height:
        each = found.partition_by("optimizer")
        spans = (f"{extent(rows['critical_lr'])} for {rows['optimizer'][0]}" for rows in each)
        rates = f"The critical rate is {listed(spans, MOST_NAMED)}."
    if (ratios := found["ratio"].drop_nulls()).len():
        theory = f"Where theory has a limit, the rate is {extent(ratios)} times that."
    return sentences(
        rates,
        theory,
        remark(ABOVE, "There is no edge in the range, since no rate diverged,", "try higher ones"),
        remark(
            BELOW, "There is no edge in the range, since the lowest rate diverged,", "try lower"
        ),
        remark(UNCLEAN, "The edge is not clean", "some higher rate was stable again"),
    )


def _draw(canvas: Canvas, table: pl.DataFrame, by: list[str], x: str) -> None:
    if is_option(x):
        # An option is part of a label. Along an option, a series is all labels of one name.
        bare = table.with_columns(pl.col("optimizer").str.replace(r"\(.*", ""))
        table = bare if bare.n_unique(by) == table.height else table
    first = "condition_number" if x == AUTO else x
    by = sorted(by, key=lambda name: name != first)
    bottom, top = span(logs(table["critical_lr"]), logs(table["stability_limit"]))
    for series in arranged(canvas, table, by, "Critical rate"):
        panel, rows, side_by_side, style, label, *_ = series
        critical, limit = logs(rows["critical_lr"]), logs(rows["stability_limit"])
        # Side by side, sloping lines would seem to lie in another order.
        places = side_by_side.round()
        edge, colour = rows["edge"].to_numpy(), style.colour
        (artist,) = panel.plot(places, critical, color=colour, marker=style.marker, lw=0.8, ms=4)
        panel.vlines(places, logs(rows["stable_lr"]), logs(rows["divergent_lr"]), colour, lw=0.7)
        if not np.isnan(limit).all():
            panel.plot(places, limit, "_", color=colour, ms=13, mew=1)
            canvas.explain("Dashes are theory's limits.")
        if (ragged := edge == UNCLEAN).any():
            panel.plot(places[ragged], critical[ragged], style.marker, color=colour, mfc="w", ms=4)
            canvas.explain("A point is hollow where a higher rate was stable again.")
        for beyond, mark, height in ((ABOVE, "^", in_strip(bottom, top)), (BELOW, "v", bottom)):
            if (lost := side_by_side[edge == beyond]).size:
                panel.plot(lost, np.full(lost.size, height), mark, color=colour, clip_on=False)
                canvas.explain(
                    f"{'▲' if mark == '^' else '▼'} at the border: the edge is {beyond}."
                )
        if label:
            canvas.name(label, artist)
    for panel in canvas.figure.axes:
        log_axis(panel, "y", (bottom, top))
        if (table["edge"] == ABOVE).any():
            add_strip(panel, "y", "none")


CRITICAL_LR = SummaryKind(
    "critical-lr",
    "Critical learning rate",
    "The lowest rate that diverges, against κ or any factor, beside theory's limit.",
    _find,
    {"x": (AUTO, *(name for name in FACTORS if name not in RATE))},
    ruled=True,
    takes_trials=True,
)
