import itertools

import numpy as np
import polars as pl
import pytest

from optsweep_core.analysis.variance import CodedFactor, jackknife, shares
from tests.analysis.sources import column, diverged, made_up, summary

GRID = {"condition_number": [10, 100, 1000], "n_samples": [100, 200], "seed": [0, 1, 2]}


def noisy(**keys):
    generator = np.random.default_rng(0)

    def result(run):
        push = np.log10(run.condition_number) * run.lr * (1 + (run.optimizer == "sgd"))
        return diverged(push + generator.normal() > 3)

    return made_up(result, **GRID | keys)


def anova(runs, values, factors):
    """Each term's share of the total sum of squares, by statsmodels."""
    import pandas as pd
    from statsmodels.formula.api import ols
    from statsmodels.stats.anova import anova_lm

    data = pd.DataFrame(runs.select(*factors, y=values.cast(float)).to_dict(as_series=False))
    fit = ols(f"y ~ ({' + '.join(f'C({name})' for name in factors)}) ** 2", data).fit()
    squares = anova_lm(fit, typ=2)["sum_sq"] / fit.centered_tss
    return {k.replace("C(", "").replace(")", "").lower(): share for k, share in squares.items()}


LOST = pl.col("outcome") == "diverged"
LOG_GAP = pl.when(LOST).then(10).otherwise("relative_gap").clip(1e-12, 10).log10()


@pytest.mark.parametrize(
    ("metric", "values"), [("divergence", LOST), ("gap", LOG_GAP), ("cost", pl.col("data_passes"))]
)
def test_shares_equal_those_of_statsmodels(small_study, metric, values):
    found = summary("effects", small_study, rule="growth", metric=metric)

    assert found.by == ["n_samples", "condition_number", "optimizer", "lr"]
    expected = anova(small_study.runs, values, found.by)
    assert column(found, "share", "term") == pytest.approx(expected, abs=1e-10)


def test_a_share_lies_in_its_interval():
    rows = summary("effects", noisy(lr=[0.5, 1])).rows

    assert all(row["share_low"] <= row["share"] <= row["share_high"] for row in rows)
    assert rows[0]["share_low"] < rows[0]["share_high"]


def test_rates_that_differ_by_optimizer_are_not_split_out_and_the_rest_stays_exact():
    source = noisy(optimizer=[{"name": "sgd", "lr": [0.5, 1]}, {"name": "adam", "lr": [1, 2, 3]}])

    found = summary("effects", source)

    assert found.by == ["n_samples", "condition_number", "optimizer"]
    assert column(found, "share", "term") == pytest.approx(anova(source.runs, LOST, found.by))
    assert any("unbalanced in lr" in note for note in found.notes)
    refused = summary("effects", source, ["optimizer", "lr"])
    assert refused.rows == []
    assert refused.verdict.startswith("Refused: the grid is unbalanced in lr")


def test_an_unfinished_sweep_uses_its_whole_seeds_or_is_refused():
    source = noisy(optimizer=["sgd", "adam"], lr=[0.5, 1])

    whole = summary("effects", source.unfinished(2 * 24 + 7))

    assert whole.rows == summary("effects", source.where(pl.col("seed") < 2)).rows
    assert "7 runs of incomplete seeds left out." in whole.notes
    for by in (None, ["optimizer"]):
        assert summary("effects", source.unfinished(18), by).verdict.startswith("Refused")


def test_runs_picked_by_their_outcome_are_refused():
    survivors = noisy(lr=[0.5, 1, 2]).where(~LOST).having(data_passes="lr")

    assert summary("effects", survivors, metric="cost").verdict.startswith("Refused")


def test_the_verdict_names_what_matters_and_what_does_not():
    found = summary("effects", made_up(lambda run: diverged(run.condition_number > 10), **GRID))

    assert found.verdict == (
        "The factor that explains most variance in divergence is condition_number (100%); "
        "n_samples (0%) explains almost none."
    )
    assert {row["share_high"] for row in found.rows} == {None}


@pytest.mark.parametrize("binary", [False, True])
def test_intervals_from_ten_seeds_cover_the_true_shares(binary):
    generator = np.random.default_rng(0)
    shape = (10, 3, 3, 4)
    seeds, *factors = (
        CodedFactor(c.ravel(), n) for c, n in zip(np.indices(shape), shape, strict=True)
    )
    a, b, c = np.meshgrid([-1, 0, 1], [-1, 0, 1], [-3, -1, 1, 3], indexing="ij")
    # A large effect, a small one, none, and a pair.
    parts = {("a",): 0.25 * a, ("b",): 0.06 * b, ("a", "c"): 0.05 * a * c}
    means = 0.5 + sum(parts.values())
    total = 0.25 if binary else means.var() + 0.2**2 + 0.1**2
    terms = [*itertools.combinations("abc", 1), *itertools.combinations("abc", 2)]
    truth = {term: np.var(parts.get(term, 0)) / total for term in terms}

    covered = dict.fromkeys(truth, 0)
    for _ in range(1000):
        noise = generator.normal(0, 0.2, shape) + generator.normal(0, 0.1, (10, 1, 1, 1))
        values = generator.random(shape) < means if binary else means + noise
        found = shares(values.ravel().astype(float), dict(zip("abc", factors, strict=True)), seeds)
        for term, share in truth.items():
            low, high = jackknife(found[term])
            covered[term] += low <= share <= high

    assert min(covered.values()) >= 920, covered
