"""How often runs diverge, and on how many the two rules disagree."""

from functools import partial

import polars as pl

from optsweep_core.analysis.fairness import unlike_rates
from optsweep_core.analysis.figures.groups import draw_rates
from optsweep_core.analysis.grouping import grouped
from optsweep_core.analysis.intervals import estimates
from optsweep_core.analysis.query import GREW, Finding, Query, SummaryKind
from optsweep_core.domain.text.labels import number_text


def _find(query: Query) -> Finding:
    by = query.optimizer_and("condition_number")
    runs = query.load(*by, "final_loss").with_columns(disputed=query.over_threshold != GREW)
    counts = grouped(
        runs, by, runs=pl.len(), diverged=pl.sum("diverged"), disputed=pl.sum("disputed")
    )
    rates = estimates(runs, by, rates={"divergence_rate": pl.col("diverged")})
    table = counts.hstack(rates).select(pl.exclude("disputed"), "disputed")
    if disputed := int(runs["disputed"].sum()):
        grew = runs.filter("disputed", GREW).height
        limit = number_text(query.threshold, 6)
        query.notes.append(
            f"The two rules dispute {disputed:,} of {runs.height:,} runs: {disputed - grew:,} "
            f"ended above {limit} without diverging, and {grew:,} grew but ended under it."
        )
    return Finding(by, table, partial(draw_rates, table=table, by=by), unlike_rates(query, by))


DIVERGENCE = SummaryKind(
    "divergence",
    "Divergence rate",
    "The share of runs that diverged, and how many of them the two rules dispute.",
    _find,
    column_kinds={"divergence_rate": "share"},
    ruled=True,
)
