import numpy as np
import polars as pl
import pytest
from scipy import stats

from optsweep_core.analysis.intervals import estimates
from tests.analysis.sources import diverged, made_up, summary

SEEDS = {"min": 0, "max": 9}


def bounds(found, name):
    (row,) = found.rows
    return row[f"{name}_low"], row[f"{name}_high"]


def test_a_mean_has_the_t_interval_of_its_seeds_and_not_of_its_runs():
    per_seed = np.random.default_rng(0).uniform(10, 12, 10)
    source = made_up(
        lambda run: {"final_loss": per_seed[run.seed] + run.lr}, seed=SEEDS, lr=[1, 100, 199]
    )

    expected = stats.ttest_1samp(per_seed + 100, 0).confidence_interval()
    assert bounds(summary("final-loss", source, [], rates="all"), "mean") == pytest.approx(expected)


def test_a_rate_has_the_t_interval_of_its_seeds():
    source = made_up(lambda run: diverged(run.lr <= 1 + run.seed % 3), seed=SEEDS, lr=[1, 2, 3, 4])

    expected = stats.ttest_1samp((1 + np.arange(10) % 3) / 4, 0).confidence_interval()
    assert bounds(summary("divergence", source, []), "divergence_rate") == pytest.approx(expected)


@pytest.mark.parametrize("lost", [0, 1, 4, 10])
def test_seeds_that_are_all_or_nothing_have_the_exact_binomial_interval(lost):
    source = made_up(lambda run: diverged(run.seed < lost), seed=SEEDS, lr=[1, 2, 3])

    expected = stats.binomtest(lost, 10).proportion_ci(method="exact")
    assert bounds(summary("divergence", source, []), "divergence_rate") == pytest.approx(expected)


def test_seeds_that_agree_on_a_rate_leave_room_for_those_that_would_not():
    source = made_up(lambda run: diverged(run.lr == 1), seed=SEEDS, lr=[1, 2, 3])

    others = stats.binomtest(0, 10).proportion_ci(method="exact").high
    expected = (1 - others) / 3, (1 - others) / 3 + others
    assert bounds(summary("divergence", source, []), "divergence_rate") == pytest.approx(expected)


def test_one_seed_gives_no_interval():
    source = made_up(lambda run: diverged(run.lr == 1), lr=[1, 2], seed=[0, 1])

    for single in (source.where(seed=0), made_up(lr=[1, 2])):
        assert bounds(summary("divergence", single, []), "divergence_rate") == (None, None)


def test_a_seed_that_draws_nothing_gives_no_interval():
    source = made_up(
        lambda run: {"effective_batch_size": run.batch_size, "seconds": 1.0 + run.seed},
        dataset="wine",
        optimizer="sgd",
        batch_size=["auto", 8],
        seed=SEEDS,
    )

    batches, whole = summary("cost", source, ["batch_size"]).rows

    assert batches["divergence_rate_high"] > 0
    assert batches["mean_data_passes_high"] is None
    assert whole["divergence_rate_high"] is whole["mean_seconds_high"] is None


@pytest.mark.parametrize(
    "chances", [[0.33], [0.5], [0.02, 0.02, 0.02], [0, 1, 0.1], [0.2, 0.5, 0.9], [0.3] * 9]
)
def test_intervals_on_rates_cover_the_truth(chances):
    draws = np.random.default_rng(0).random((2000, 10, len(chances))) < chances

    assert coverage(draws, "rates", np.mean(chances)) >= 0.92


@pytest.mark.parametrize("cells", [1, 2, 3, 9, 27])
def test_intervals_cover_rare_rates_too(cells):
    draws = np.random.default_rng(0).random((2000, 10, cells))

    for expected in (1, 2, 3, 3.5, 4, 5, 6.5):
        chance = expected / draws[0].size
        assert coverage(draws < chance, "rates", chance) >= 0.92, chance


def test_intervals_on_means_over_survivors_cover_the_truth():
    generator = np.random.default_rng(0)
    levels, survival = np.array([10, 20, 40.0]), np.array([1, 0.8, 0.5])
    draws = levels * (1 + 0.2 * generator.normal(size=(2000, 10, 1)))
    draws[generator.random(draws.shape) > survival] = np.nan

    assert coverage(draws, "means", levels @ survival / survival.sum()) >= 0.92


def coverage(draws, kind, truth):
    """Of draws by trial, seed and cell."""
    trial, seed, _ = np.indices(draws.shape).reshape(3, -1)
    runs = pl.DataFrame({"trial": trial, "seed": seed, "seeded": True, "y": draws.ravel()})
    found = estimates(runs.fill_nan(None), ["trial"], **{kind: {"y": pl.col("y")}})
    return ((found["y_low"] <= truth) & (found["y_high"] >= truth)).mean()
