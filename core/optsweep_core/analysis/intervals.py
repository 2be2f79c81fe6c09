"""95% intervals over seeds.

A grid's cells are chosen, and only its seeds are sampled. So the runs of one seed are one
observation, however many they are, and an interval says what other seeds would give.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
lazy from scipy.special import betaincinv, stdtrit

from optsweep_core.analysis.grouping import grouped, within

TAIL = 0.025
FEW_EVENTS = 5
# Seeds whose values differ by less than this share differ only by rounding.
ROUNDING = 1e-12


def t_quantile(seeds: np.ndarray | int) -> np.ndarray:
    """The half-width of an interval in standard errors. NaN for one seed."""
    counts, places = np.unique(seeds, return_inverse=True)
    return np.asarray(stdtrit(counts - 1, 1 - TAIL)[places])


def estimates(
    runs: pl.DataFrame,
    by: Sequence[str],
    *,
    rates: Mapping[str, pl.Expr] = {},
    means: Mapping[str, pl.Expr] = {},
    weight: pl.Expr | None = None,
    signed: bool = False,
) -> pl.DataFrame:
    """NAME, NAME_low and NAME_high for each group, in the order of `grouped`.

    Null values are left out. Unless `signed`, values cannot be negative, and nor can a bound.
    """
    values = {name: value.cast(pl.Float64) for name, value in {**rates, **means}.items()}
    if not runs["seeded"].any():
        points = grouped(runs, by, **{name: _mean(v, weight) for name, v in values.items()})
        blank = pl.lit(None, pl.Float64)
        return points.select(
            part
            for name in values
            for part in (name, blank.alias(f"{name}_low"), blank.alias(f"{name}_high"))
        )
    columns = []
    for name, value in values.items():
        spread = _spread(runs, by, value, pl.lit(1.0) if weight is None else weight)
        mean, error, seeds = (spread[part].to_numpy() for part in ("mean", "error", "seeds"))
        half = t_quantile(seeds) * error
        low, high = mean - half, mean + half
        agree = error <= ROUNDING * np.abs(mean)
        known = spread["seeded"].to_numpy() & (seeds > 1)
        if name in rates:
            low, high = _rate_bounds(spread, low, high, agree)
        else:
            known &= ~agree
        bounds = np.clip([low, high], None if signed else 0, 1 if name in rates else np.inf)
        low, high = np.where(known, bounds, np.nan)
        parts = {name: mean, f"{name}_low": low, f"{name}_high": high}
        columns += [pl.Series(title, part, nan_to_null=True) for title, part in parts.items()]
    return pl.DataFrame(columns)


def _mean(value: pl.Expr, weight: pl.Expr | None) -> pl.Expr:
    if weight is None:
        return value.mean()
    return ((value * weight).sum() / weight.filter(value.is_not_null()).sum()).fill_nan(None)


def _spread(runs: pl.DataFrame, by: Sequence[str], value: pl.Expr, weight: pl.Expr) -> pl.DataFrame:
    """Each group's mean, and its standard error over seeds.

    Where seeds hold equally many values, that is the plain standard error of the per-seed means.
    Where they do not, as over survivors, each counts by its share, as it does in the mean.
    """
    total, size = pl.col("total"), pl.col("size")
    per_seed = (
        runs.with_columns(total=value * weight, size=pl.when(value.is_not_null()).then(weight))
        .group_by(list(dict.fromkeys([*by, "seed"])), maintain_order=True)
        .agg(total.sum(), size.sum(), pl.col("seeded").any())
        .with_columns(mean=within(total.sum(), by) / within(size.sum(), by))
        .with_columns(square=(total - size * pl.col("mean")) ** 2)
    )
    seeds = (size > 0).sum().cast(pl.Float64)
    return grouped(
        per_seed,
        by,
        mean=pl.first("mean"),
        error=(pl.sum("square") * seeds / (seeds - 1)).sqrt() / size.sum(),
        seeds=seeds,
        runs=size.sum(),
        seeded=pl.col("seeded").any(),
        binary=((total == 0) | (total == size)).all(),
    )


def _rate_bounds(
    spread: pl.DataFrame, low: np.ndarray, high: np.ndarray, agree: np.ndarray
) -> np.ndarray:
    """The t interval, but for the three cases in which it falls short of its level."""
    rate, seeds, runs, binary = (spread[n].to_numpy() for n in ("mean", "seeds", "runs", "binary"))
    bounds = np.array([low, high])
    # With few events the per-seed rates are far from normal.
    rare = np.minimum(rate, 1 - rate) * runs < FEW_EVENTS - 0.5
    lowest, highest = _binomial(rate[rare], runs[rare])
    bounds[:, rare] = np.minimum(low[rare], lowest), np.maximum(high[rare], highest)
    # Where each seed's rate is 0 or 1, the seeds themselves are the trials.
    bounds[:, binary] = _binomial(rate[binary], seeds[binary])
    # Where all seeds agree, some share of seeds would not, and each might have any rate.
    others = 1 - TAIL ** (1 / np.maximum(seeds, 1))
    return np.where(agree, [rate * (1 - others), rate + others * (1 - rate)], bounds)


def _binomial(rate: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Clopper–Pearson bounds on a rate that is neither 0 nor 1."""
    ones = rate * trials
    return betaincinv(ones, trials - ones + 1, TAIL), betaincinv(ones + 1, trials - ones, 1 - TAIL)
