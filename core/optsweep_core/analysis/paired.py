"""Tests whether two optimizers differ, on runs that are paired by their problem and seed."""

from collections.abc import Sequence

import numpy as np
import polars as pl
lazy from scipy.special import bdtr, stdtr, stdtrit

from optsweep_core.analysis.grouping import grouped

LEVEL = 0.05
FIELDS = ("value", "cost", "solved", "rounding", "seeded", "choices")
"""Of a run. `cost` is its value with lower as better, and is null if it has none or diverged."""


def paired_tests(runs: pl.DataFrame, others: pl.DataFrame, problem: Sequence[str]) -> pl.DataFrame:
    """A row for each optimizer and problem of `runs`, against the one other on that problem.

    `lead` is 1 if the optimizer is ahead, -1 if it is behind, and 0 if it is neither. `exact` says
    that no seed changes the result, which leaves nothing to test.
    """
    keys = [*problem, "seed"]
    rivals = others.select(*keys, pl.col(FIELDS).name.prefix("other_"))
    pairs = runs.join(rivals, keys, nulls_equal=True)
    cost, other = pl.col("cost"), pl.col("other_cost")
    close = (cost - other).abs() <= pl.col("rounding") * pl.max_horizontal(cost.abs(), other.abs())
    tie = close.fill_null(False) | (pl.col("solved") & pl.col("other_solved"))
    won = ~tie & cost.is_not_null() & (cost < other).fill_null(True)
    lost = ~tie & other.is_not_null() & (other < cost).fill_null(True)
    difference = pl.col("value") - pl.col("other_value")
    whole = ~difference.has_nulls()
    table = grouped(
        pairs,
        ["optimizer", *problem],
        pairs=pl.len(),
        wins=won.sum(),
        losses=lost.sum(),
        difference=pl.when(whole).then(difference.mean()),
        error=pl.when(whole).then(difference.std() / pl.len().sqrt()),
        gain=pl.when(whole).then((other - cost).mean()),
        exact=(pl.len() > 1)
        & ~(pl.col("seeded") | pl.col("other_seeded")).any()
        & (cost.n_unique() == 1)
        & (other.n_unique() == 1),
        choices=pl.max("choices"),
        other_choices=pl.max("other_choices"),
    )
    wins, losses = (table[name].to_numpy().astype(float) for name in ("wins", "losses"))
    mean, error, count = (table[name].to_numpy() for name in ("difference", "error", "pairs"))
    # The t test needs every pair's difference, and some spread in them.
    spread = error > 1e-12 * np.abs(mean)
    with np.errstate(all="ignore"):
        by_t = 2 * stdtr(count - 1.0, -np.abs(mean / error))
    by_signs = np.minimum(2 * bdtr(np.minimum(wins, losses), (wins + losses).astype(int), 0.5), 1)
    tested = (count > 1) & ~table["exact"].to_numpy()
    p_values = np.where(tested, np.where(spread, by_t, by_signs), np.nan)
    lead = np.sign(np.where(spread, table["gain"].to_numpy(), wins - losses))
    # A mean of ties is no lead.
    lead *= np.where(lead > 0, wins, losses) > 0
    return table.with_columns(
        p_value=pl.Series(p_values, nan_to_null=True),
        test=pl.when(tested).then(pl.Series(np.where(spread, "t", "sign"))),
        error=pl.when(spread & tested).then("error"),
        lead=pl.Series(lead).cast(int),
    )


def bounds(tests: pl.DataFrame, name: str, level: float) -> list[pl.Series]:
    """NAME_low and NAME_high: a t interval that misses the difference with this chance."""
    half = stdtrit(tests["pairs"].to_numpy() - 1.0, 1 - level / 2) * tests["error"].to_numpy()
    mean = tests["difference"].to_numpy()
    ends = {f"{name}_low": mean - half, f"{name}_high": mean + half}
    return [pl.Series(title, values, nan_to_null=True) for title, values in ends.items()]


def holm(p_values: pl.Series) -> pl.Series:
    """Holm's step-down adjustment. A null is no comparison."""
    order = p_values.arg_sort(nulls_last=True)
    left = p_values.count() - pl.Series(range(p_values.len()))
    return (p_values[order] * left).cum_max().clip(upper_bound=1)[order.arg_sort()]


def after_choice(p_value: pl.Expr) -> pl.Expr:
    """Bonferroni's bound, since any of the leader's settings could have been the lucky one."""
    choices = pl.when(pl.col("lead") > 0).then("choices").otherwise("other_choices")
    return (p_value * choices).clip(upper_bound=1)


def shown_lead(p_value: pl.Expr) -> pl.Expr:
    """The lead where it is more than chance, and else 0."""
    return pl.col("lead") * (pl.col("exact") | (p_value <= LEVEL).fill_null(False))
