"""The paired comparison, against scipy and against chance."""

import re

import numpy as np
import polars as pl
import pytest
from scipy import stats

from optsweep_core.analysis.registry import render, summarize
from optsweep_core.domain.errors import Invalid
from tests.analysis.sources import column, diverged, made_up, summary

NOT_SHOWN = "not shown to differ"
THREE = {"optimizer": ["sgd", "momentum", "adam"], "lr": 0.01, "seed": {"min": 0, "max": 7}}


def noisy(source, seed, **shifts):
    """Runs of one seed share most of their noise, as they share their data."""
    draw, runs = np.random.default_rng(seed).normal, source.runs
    loss = 20 + draw(size=100)[runs["seed"].to_numpy()] + 0.1 * draw(size=runs.height)
    shift = runs["optimizer"].replace_strict(shifts, default=0, return_dtype=pl.Float64)
    return source.having(final_loss=shift + loss)


def test_its_figures_equal_scipys():
    source = noisy(made_up(**THREE, condition_number=[10, 100]), 0, adam=-0.3, momentum=0.08)
    rows = summary("compare", source, baseline="sgd", metric="final_loss").rows
    assert len(rows) == 4
    for row in rows:
        rival, baseline = (
            source.where(optimizer=name, condition_number=row["condition_number"])
            .runs["final_loss"]
            .to_numpy()
            for name in (row["optimizer"], "sgd")
        )
        test = stats.ttest_rel(rival, baseline)
        assert row["p_value"] == pytest.approx(test.pvalue, rel=1e-9)
        assert row["difference"] == pytest.approx(np.mean(rival - baseline))
        for name, level in [("difference", 0.95), ("corrected", 1 - 0.05 / 4)]:
            ends = row[f"{name}_low"], row[f"{name}_high"]
            assert ends == pytest.approx(test.confidence_interval(level))
        assert (row["wins"], row["losses"]) == (sum(rival < baseline), sum(rival > baseline))
    highest = 0
    for place, row in enumerate(sorted(rows, key=lambda row: row["p_value"])):
        highest = max(highest, min(row["p_value"] * (4 - place), 1))
        assert row["p_adjusted"] == pytest.approx(highest)
        assert (row["result"] == NOT_SHOWN) == (highest > 0.05)


@pytest.mark.parametrize(
    "design",
    [
        THREE | {"condition_number": [10, 100, 1000]},
        {
            "optimizer": [{"name": "sgd", "lr": 0.1}, "adam"],
            "lr": {"min": 1e-4, "max": 1, "count": 20, "scale": "log"},
            "seed": {"min": 0, "max": 4},
        },
    ],
    ids=["six comparisons", "the best of twenty rates against one"],
)
def test_equal_optimizers_are_seldom_told_apart(design):
    source, sweeps = made_up(**design), 200
    source = source.having(relative_gap=None, optimal_loss=None).having(
        relative_gap=pl.col("relative_gap").cast(float),
        optimal_loss=pl.col("optimal_loss").cast(float),
    )
    false = sum(
        any(row["result"] != NOT_SHOWN for row in summary("compare", noisy(source, seed)).rows)
        for seed in range(sweeps)
    )
    assert false <= stats.binom.ppf(0.99, sweeps, 0.05)


def test_a_diverged_run_is_a_loss_and_never_a_dropped_pair():
    def result(run):
        lucky = {"final_loss": 1.5 + run.seed / 100} if run.optimizer == "adam" else {}
        return lucky | diverged(run.optimizer == "adam" and run.seed > 1)

    found = summary("compare", made_up(result, **THREE | {"optimizer": ["sgd", "adam"]}))
    (row,) = found.rows
    assert (row["wins"], row["losses"], row["pairs"], row["difference"]) == (2, 6, 8, None)
    assert row["p_value"] == pytest.approx(stats.binomtest(2, 8).pvalue)
    assert "6 of 8 runs of adam" in found.verdict
    assert NOT_SHOWN in found.verdict


def test_runs_at_the_optimum_tie_however_steady_their_last_digits():
    def result(run):
        gap = (1e-9 if run.optimizer == "sgd" else 1e-12) * (1 + run.seed / 100)
        return {"outcome": "converged", "final_loss": 1 + gap, "relative_gap": gap}

    rows = summary("compare", made_up(result, **THREE)).rows
    assert {(row["wins"], row["losses"], row["result"]) for row in rows} == {(0, 0, NOT_SHOWN)}


def test_copies_of_one_run_are_no_evidence_and_one_seed_is_none():
    def result(run):
        return {"final_loss": 2.0 + (run.optimizer == "adam")}

    keys = {"optimizer": ["sgd", "adam"], "lr": 0.1}
    (exact,) = summary("compare", made_up(result, dataset="table", seed=[0, 1, 2], **keys)).rows
    assert (exact["result"], exact["difference"], exact["p_value"]) == ("worse", 1, None)
    (single,) = summary("compare", made_up(result, **keys)).rows
    assert (single["result"], single["p_value"]) == (NOT_SHOWN, None)
    # Two seeds that happen to agree would give the t test a p of 0.
    (steady,) = summary("compare", made_up(result, seed=[0, 1], **keys)).rows
    assert (steady["result"], steady["p_value"]) == (NOT_SHOWN, 0.5)


def test_a_higher_accuracy_is_better():
    source = noisy(made_up(**THREE), 1, adam=1).having(test_accuracy=pl.col("final_loss") / 30)
    assert column(summary("compare", source, metric="test_accuracy"), "result")["adam"] == "better"
    assert column(summary("compare", source), "result")["adam"] == "worse"


def test_many_problems_give_one_ranking_and_a_table_for_a_paper():
    design = made_up(**THREE, condition_number=[10, 100, 1000])
    report = summarize("compare", noisy(design, 2, sgd=1))
    assert re.search(
        r"the order is .* and sgd \(3.00\), but the lead may be", report.summary.verdict
    )
    tex = render(report, "tex").decode()
    lines = {line.split()[0]: line for line in tex.splitlines() if "footnotesize" in line}
    assert {name: line.count("textbf") for name, line in lines.items()} == {
        "sgd": 0,
        "momentum": 3,
        "adam": 3,
    }
    assert "\\label{tab:compare-sweep-final-loss}" in tex
    clear = summary("compare", noisy(design, 2, sgd=1, momentum=2))
    assert "the order is adam (1.00), sgd (2.00) and momentum (3.00)." in clear.verdict


def test_each_optimizer_can_be_taken_at_its_best_over_its_options():
    def result(run):
        best = (run.optimizer_options.get("momentum"), run.lr, run.warmup) == (0.5, 0.1, 0)
        return {
            "final_loss": (1.5 if best else 3) + run.seed / 50 * best,
            "relative_gap": 0.5 - best / 4,
        }

    optimizers = ["sgd", {"name": "momentum", "momentum": [0.1, 0.5], "warmup": [0, 0.1]}]
    source = made_up(result, **THREE | {"optimizer": optimizers, "lr": [0.01, 0.1]})
    with pytest.raises(Invalid, match="settings=best"):
        summary("compare", source, baseline="momentum")
    found = summary("compare", source, baseline="momentum", settings="best")
    (row,) = found.rows
    assert (row["optimizer"], row["losses"]) == ("sgd", 8)
    assert row["p_after_choice"] == pytest.approx(8 * row["p_adjusted"])
    assert "Tuning is unequal" in found.verdict
    losses = summary("final-loss", source, settings="best")
    assert column(losses, "mean") == pytest.approx({"sgd": 3, "momentum": 1.57})


def test_seconds_of_two_machines_are_not_compared():
    source = made_up(**THREE).having(hardware=pl.col("optimizer"))
    assert "different hardware" in summary("compare", source, metric="seconds").verdict


def test_projected_seconds_crown_nobody_by_less_than_their_error():
    def result(run):
        seconds = {"sgd": 1.0, "momentum": 0.9, "adam": 0.5}[run.optimizer]
        return {"seconds": seconds, "seconds_basis": "projected"}

    found = summary("compare", made_up(result, **THREE), metric="seconds")
    assert column(found, "result") == {"momentum": NOT_SHOWN, "adam": "better"}
