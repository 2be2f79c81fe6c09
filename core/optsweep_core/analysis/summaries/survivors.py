"""The study's means over runs that did not diverge, each with the count that it leaves out."""

from functools import partial

import polars as pl

from optsweep_core.analysis.figures.groups import draw_means
from optsweep_core.analysis.grouping import grouped
from optsweep_core.analysis.intervals import estimates
from optsweep_core.analysis.query import Finding, Kind, Query


def _find(column: str, usual: str, title: str, query: Query) -> Finding:
    by = query.optimizer_and(usual)
    runs = query.load(*by, column).with_columns(kept=pl.when(~pl.col("diverged")).then(column))
    kept = pl.col("kept")
    counts = grouped(
        runs,
        by,
        runs=pl.len(),
        excluded=kept.null_count(),
        diverged=pl.sum("diverged"),
        median=kept.median(),
    )
    means = estimates(runs, by, means={"mean": kept})
    table = counts.hstack(means).select(pl.exclude("median"), "median")
    if diverged := int(runs["diverged"].sum()):
        query.notes.append(
            f"Means leave out the {diverged:,} of {runs.height:,} runs that diverged, "
            "which flatters an optimizer that often fails."
        )
    if undefined := runs["kept"].null_count() - diverged:
        query.notes.append(f"Means leave out {undefined:,} for which {column} is undefined.")
    return Finding(by, table, partial(draw_means, table=table, by=by, title=title))


def _kind(name: str, column: str, usual: str, title: str, what: str) -> Kind:
    description = f"The mean and median of {what}, over the runs that did not diverge."
    return Kind(name, title, description, partial(_find, column, usual, title), ruled=True)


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
