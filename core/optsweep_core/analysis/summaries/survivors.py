"""The study's means over runs that did not diverge, each with the count that it leaves out."""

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
from optsweep_core.domain.runs.outcomes import ROUNDING
from optsweep_core.domain.text.labels import sentences


def _find(column: str, usual: str, title: str, query: Query) -> Finding:
    by = comparing_groups(query, usual)
    ranked = column == "final_loss" and "optimizer" in by
    contest = [*query.problem, "optimal_loss"] if ranked else []
    runs = compared_runs(query, by, column, "optimizer", "data_passes", *contest)
    runs = runs.with_columns(
        kept=pl.when(~pl.col("diverged")).then(column),
        scored=pl.when("diverged").then(math.inf).otherwise(column),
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
    table = counts.hstack(estimates(runs, by, means={"mean": kept})).select(pl.exclude(last), *last)
    if diverged := int(runs["diverged"].sum()):
        query.notes.append(
            f"Means leave out the {diverged:,} of {runs.height:,} runs that diverged, "
            "which flatters an optimizer that often fails. The overall median counts them as last."
        )
    if undefined := runs["kept"].null_count() - diverged:
        query.notes.append(f"Means leave out {undefined:,} for which {column} is undefined.")
    verdict = sentences(_lowest_loss(query, runs) if ranked else None, *caveats(query, runs))
    return Finding(by, table, partial(draw_means, table=table, by=by, title=title), verdict)


def _lowest_loss(query: Query, runs: pl.DataFrame) -> str | None:
    """Problem by problem, so that an optimizer gains nothing by diverging on the hard ones."""
    rivals, problem = runs["optimizer"].n_unique(), query.problem
    if rivals < 2 or runs.n_unique(["optimizer", *problem]) < runs.height:
        return None
    fair = runs.filter(within(pl.len(), problem) == rivals)
    # Losses that differ by rounding are a tie, as are those within the tolerance of the optimum.
    bound = within(pl.min("kept"), problem) * (1 + max(ROUNDING.values()))
    lowest = (pl.col("kept") <= bound) | (CONVERGED & ~pl.col("diverged"))
    results = fair.with_columns(won=lowest.fill_null(False))
    if not results["won"].any():
        return None
    near = " or within the tolerance of the optimum" if fair.select(CONVERGED.any()).item() else ""
    return standings(results, ["optimizer"], problem, f"ends at the lowest loss{near}")


def _kind(name: str, column: str, usual: str, title: str, what: str) -> SummaryKind:
    description = f"The mean and median of {what}, over the runs that did not diverge."
    return SummaryKind(
        name, title, description, partial(_find, column, usual, title), RATES, ruled=True
    )


FINAL_LOSS = _kind("final-loss", "final_loss", "n_features", "Final loss", "the last loss")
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
