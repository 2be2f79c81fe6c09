"""Which of the rates that were tried is the best."""

from collections.abc import Sequence

import polars as pl

from optsweep_core.analysis.query import RATE

RESULTS = ("relative_gap", "final_loss", "passes_to_tolerance")
COLUMNS = (*RATE, "effective_lr", *RESULTS)
"""What runs must be loaded with."""


def rates_tried(runs: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """A row for each group and rate. A rate works if none of its runs diverged."""
    converged = pl.col("outcome") == "converged"
    passes = pl.when(converged).then("passes_to_tolerance")
    return runs.group_by(*by, *RATE).agg(
        step=pl.median("effective_lr"),
        runs=pl.len(),
        works=~pl.col("diverged").any(),
        converged=converged.sum(),
        passes_to_tolerance=pl.when(converged.all()).then(passes.median()),
        relative_gap=pl.median("relative_gap"),
        final_loss=pl.median("final_loss"),
    )


def best_rates(rates: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """Each group's best rate, or its lowest if none works."""
    results = (pl.col(name) for name in ("passes_to_tolerance", "relative_gap", "final_loss"))
    merits = (-(pl.col("converged") / pl.col("runs")), *results)
    order = [*(pl.when("works").then(merit) for merit in merits), pl.col("step"), *RATE]
    return rates.sort(order, nulls_last=True).unique(by, keep="first")


def at_best_rates(runs: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    best = best_rates(rates_tried(runs, by), by)
    return runs.join(best, [*by, *RATE], "semi", nulls_equal=True, maintain_order="left")
