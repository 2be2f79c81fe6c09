"""How each tuning search went: its best value so far against the trials spent, and its winner."""

from functools import partial

import numpy as np
import polars as pl

from optsweep_core.analysis.fairness import winners_at_edges
from optsweep_core.analysis.figures.axes import Scale
from optsweep_core.analysis.figures.canvas import MOST_VECTOR_MARKS, Canvas
from optsweep_core.analysis.grouping import grouped, parts
from optsweep_core.analysis.query import Finding, Query, SummaryKind, Unanswerable
from optsweep_core.analysis.views.tuned import TUNING_COLUMNS
from optsweep_core.domain.specs.grid import Phase
from optsweep_core.domain.text.labels import axis_title, counted, group_text, listed, sentences

MOST_NAMED = 4


def _find(query: Query) -> Finding:
    if not query.source.tunings:
        raise Unanswerable("These runs come from no tuning. Give the spec `search: {kind: tune}`.")
    axes = filter(query.is_an_axis, query.factors)
    by = list(dict.fromkeys(["optimizer", *query.groups(), *axes]))
    runs = query.load(*by, *TUNING_COLUMNS, "phase", "trial").drop_nulls("setting")
    if runs.n_unique(["tuned_for", "maximized"]) > 1:
        raise Unanswerable("These sweeps were tuned for different metrics. Ask for each alone.")
    final, trials = runs.filter(phase=Phase.FINAL.value), runs.filter(phase=Phase.SEARCH.value)
    if trials.is_empty():
        raise Unanswerable("No trial is done.")
    metric, maximized, seeds = trials.select("tuned_for", "maximized", "seeds_per_trial").row(0)

    score = pl.when(~pl.col("diverged")).then("score")
    tried = grouped(
        trials,
        [*by, "trial"],
        value=pl.when(score.count() == pl.max("seeds_per_trial")).then(score.mean()),
        diverged=pl.col("diverged").any(),
        setting=pl.first("setting"),
        at_edge=pl.first("edges").is_not_null(),
    )
    so_far = pl.col("value").cum_max() if maximized else pl.col("value").cum_min()
    winners = final.select(*by, "trial", winner=True).unique()
    table = tried.join(winners, [*by, "trial"], "left", nulls_equal=True, maintain_order="left")
    table = table.select(
        *by,
        (pl.col("trial") + 1).alias("trials"),
        so_far.forward_fill().over(by).alias("best"),
        "value",
        "diverged",
        "setting",
        pl.col("winner").fill_null(False),
        "at_edge",
        metric=pl.lit(metric),
    )
    query.notes.append(
        f"A trial's value is its {metric} on {counted(seeds, 'tuning seed')}. The best of many is "
        "too good by luck, so judge the winners by their final runs, with the summary compare."
    )
    verdict = sentences(_winners(table, by, metric), winners_at_edges(final))
    return Finding(by, table, partial(_draw, table=table, by=by, metric=metric), verdict)


def _winners(table: pl.DataFrame, by: list[str], metric: str) -> str | None:
    winners, said = table.filter("winner"), []
    if winners.height > MOST_NAMED:
        said.append(f"The table marks the winners of {winners.height:,} searches.")
    for row in winners.to_dicts() if not said else ():
        said.append(f"For {group_text({n: row[n] for n in by})}, the winner is {row['setting']}.")
    if (
        empty := grouped(table, by, values=pl.count("value"))
        .filter(values=0)
        .drop("values")
        .to_dicts()
    ):
        which = listed(f"({group_text(row)})" if by[1:] else group_text(row) for row in empty)
        said.append(f"No trial of {which} has a value of {metric}: each diverged, or had none.")
    return sentences(*said)


def _draw(canvas: Canvas, table: pl.DataFrame, by: list[str], metric: str) -> None:
    scale, styles = Scale.suiting(metric, table["value"]), canvas.styles(table, by[:1])
    for panel, rows in canvas.facets(
        table, by[1:], ("Trials", f"Best {axis_title(metric).lower()}")
    ):
        for group, own in parts(rows, by[:1]):
            style, trials = styles[group_text(group)], own["trials"].to_numpy()
            best, won = scale.places(own["best"]), own["winner"].to_numpy()
            many = table.height > MOST_VECTOR_MARKS
            values = scale.places(own["value"])
            panel.plot(trials, values, ".", color=style.colour, ms=3, alpha=0.35, rasterized=many)
            (line,) = panel.step(trials, best, where="post", color=style.colour, ls=style.dash)
            panel.plot(trials[won], values[won], style.marker, color=style.colour)
            canvas.name(group_text(group), line)
        # The first trials may be very bad, and must not squash the rest.
        later = rows.filter(pl.col("trials") > 0.1 * pl.max("trials"))
        scale.axis(panel, scale.span(np.asarray(scale.places(later["best"]))), most=6)
        panel.locator_params(axis="x", integer=True)
    canvas.explain("Lines are the best so far, dots are trials, and the large point is the winner.")


TUNING = SummaryKind(
    "tuning",
    "Tuning",
    "Each search's best value so far against the trials spent, and its winner.",
    _find,
    ruled=True,
    pools=False,
    takes_trials=True,
)
