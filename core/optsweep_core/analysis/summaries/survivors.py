"""The study's means over runs that did not diverge, each with the count that it leaves out."""

import dataclasses
import math
from functools import partial

import polars as pl

from optsweep_core.analysis.fairness import caveats
from optsweep_core.analysis.figures.groups import draw_means
from optsweep_core.analysis.grouping import grouped, within
from optsweep_core.analysis.intervals import estimates
from optsweep_core.analysis.query import Finding, Query, SummaryKind
from optsweep_core.analysis.standings import standings
from optsweep_core.analysis.tuning import (
    CONVERGED,
    RATES,
    compared_runs,
    comparing_groups,
    rate_column,
)
from optsweep_core.analysis.validation import is_validated
from optsweep_core.domain.runs.further_metrics import VALIDATION_LOSS, higher_is_better
from optsweep_core.domain.runs.outcomes import ROUNDING
from optsweep_core.domain.runs.records import Result
from optsweep_core.domain.text.labels import axis_title, sentences
from optsweep_core.domain.values import AUTO


def _find(column: str, usual: str, title: str, query: Query) -> Finding:
    by = comparing_groups(query, usual)
    if (asked := query.parameters.get("metric")) == AUTO:
        column = VALIDATION_LOSS if is_validated(query) else column
    elif asked:
        column = asked
    is_further = column not in Result.model_fields
    title, higher = axis_title(column) if is_further else title, higher_is_better(column)
    ranked = higher is not None and "optimizer" in by
    contest = [*query.problem, "optimal_loss"] if ranked else []
    runs = compared_runs(query, by, column, "optimizer", "data_passes", *contest)
    runs = runs.with_columns(
        kept=pl.when(~pl.col("diverged")).then(column),
        scored=pl.when("diverged").then(-math.inf if higher else math.inf).otherwise(column),
    )
    kept = pl.col("kept")
    counts = grouped(
        runs,
        by,
        **rate_column(runs),
        runs=pl.len(),
        excluded=kept.null_count(),
        diverged=pl.sum("diverged"),
        median=kept.median(),
        overall_median=pl.median("scored"),
        mean_data_passes=pl.when(~pl.col("diverged")).then("data_passes").mean(),
    )
    last = ("median", "overall_median", "mean_data_passes")
    table = counts.hstack(
        estimates(runs, by, means={"mean": kept}, signed=bool((runs["kept"] < 0).any()))
    ).select(pl.exclude(last), *last)
    if is_further:
        table = table.with_columns(metric=pl.lit(column))
    if higher:
        table = table.with_columns(
            pl.col("mean_high").clip(upper_bound=pl.max_horizontal(1, "mean"))
        )
    if diverged := int(runs["diverged"].sum()):
        query.notes.append(
            f"Means leave out the {diverged:,} of {runs.height:,} runs that diverged, "
            "which flatters an optimizer that often fails. The overall median counts them as last."
        )
    if undefined := runs["kept"].null_count() - diverged:
        query.notes.append(f"Means leave out {undefined:,} for which {column} is undefined.")
    verdict = sentences(
        _best(query, runs, column) if ranked else None, *caveats(query, runs, metric=column)
    )
    return Finding(
        by, table, partial(draw_means, table=table, by=by, title=title, metric=column), verdict
    )


def _best(query: Query, runs: pl.DataFrame, column: str) -> str | None:
    """Problem by problem, so that an optimizer gains nothing by diverging on the hard ones."""
    rivals, problem = runs["optimizer"].n_unique(), query.problem
    if rivals < 2 or runs.n_unique(["optimizer", *problem]) < runs.height:
        return None
    fair = runs.filter(within(pl.len(), problem) == rivals)
    # Values that differ by rounding are a tie, as are losses within the tolerance of the optimum.
    higher = higher_is_better(column)
    cost = -pl.col("kept") if higher else pl.col("kept")
    least = within(cost.min(), problem)
    at_optimum = CONVERGED & ~pl.col("diverged") & (column == "final_loss")
    won = (cost <= least + least.abs() * max(ROUNDING.values())) | at_optimum
    results = fair.with_columns(won=won.fill_null(False))
    if not results["won"].any():
        return None
    feat = f"ends at the {'highest' if higher else 'lowest'} "
    feat += column.removeprefix("final_").replace("_", " ")
    if fair.select(at_optimum.any()).item():
        feat += " or within the tolerance of the optimum"
    return standings(results, ["optimizer"], problem, feat)


def _kind(name: str, column: str, usual: str, title: str, what: str) -> SummaryKind:
    description = f"The mean and median of {what}, over the runs that did not diverge."
    return SummaryKind(
        name, title, description, partial(_find, column, usual, title), RATES, ruled=True
    )


FINAL_LOSS = dataclasses.replace(
    _kind("final-loss", "final_loss", "n_features", "Final loss", "the last loss or metric"),
    parameters={"metric": (AUTO, "final_loss")} | RATES,
    takes_metrics=True,
)
OSCILLATION = _kind(
    "oscillation",
    "oscillation",
    "condition_number",
    "Oscillation",
    "the standard deviation of a run's changes in loss",
)
GRADIENT_NORM = _kind(
    "gradient-norm",
    "mean_gradient_norm",
    "condition_number",
    "Mean gradient norm",
    "a run's mean gradient norm",
)
