"""How far each run got, whether or not its problem's optimum is known.

With no known optimum, as on a network, the lowest loss that any run reached stands in for it.
"""

import polars as pl

from optsweep_core.analysis.grouping import within
from optsweep_core.analysis.query import GREW, Query

COLUMNS = ("outcome", "optimal_loss", "relative_gap", "final_loss")
"""What `progress` reads of every run. Loading them with the rest saves a pass over the runs."""


def progress(query: Query) -> pl.DataFrame:
    """A row for each done run, in the order of `query.load`.

    `remaining` is the share of the possible fall in loss that the run has not made. `target` is the
    loss that counts as a solution, and is null where the run's own `relative_gap` decides that.
    """
    runs = query.frame(*COLUMNS)
    if not runs["optimal_loss"].has_nulls():
        return runs.select(remaining="relative_gap", target=pl.lit(None, pl.Float64))

    runs = query.frame(*COLUMNS, *query.problem, "initial_loss", "baseline_loss")
    loss, initial, known = pl.col("final_loss"), pl.col("initial_loss"), pl.col("optimal_loss")
    runs = runs.with_columns(best=within(pl.when(~GREW).then(loss).min(), query.problem))
    best = pl.col("best")
    # A network has learned nothing until it beats a constant, however high it began.
    start = pl.min_horizontal(initial, "baseline_loss")
    remaining = pl.when(best < start).then((loss - best) / (start - best))
    fall = pl.when(best < start).then(start).otherwise(initial) - best
    return runs.select(
        remaining=pl.when(known.is_null()).then(remaining).otherwise("relative_gap"),
        target=pl.when(known.is_null(), fall > 0).then(
            best + query.source.controls.tolerance * fall
        ),
    )
