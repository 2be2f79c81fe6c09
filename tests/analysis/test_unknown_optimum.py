"""Summaries of networks, whose optimum is not known."""

import numpy as np
import polars as pl
import pytest

from tests.analysis.sources import column, executed, made_up, preset, summary


@pytest.fixture(scope="module")
def wine(shared_data):
    table = np.loadtxt(shared_data / "winequality-red.csv", delimiter=";", skiprows=1)
    entries = [{"name": "adam", "lr": [1e-4, 1e-3, 0.01, 0.1, 1]}, {"name": "rmsprop", "lr": 1}]
    return table, executed(table, model="mlp", optimizer=entries, steps=300)


def test_a_dead_network_has_not_converged_and_says_so(wine):
    table, source = wine

    (dead,) = source.runs.filter(optimizer="adam", lr=1).to_dicts()

    assert dead["final_loss"] == pytest.approx(table[:, -1].var(), rel=1e-3)
    assert (dead["outcome"], dead["passes_to_tolerance"]) == ("stalled", None)
    assert "no better than" in dead["note"]


@pytest.mark.parametrize("as_released", [False, True])
def test_every_summary_follows_the_lowest_loss(wine, as_released):
    _, source = wine
    best = source.runs.sort("final_loss").row(0, named=True)
    assert (best["optimizer"], best["lr"]) == ("adam", 0.1)
    if as_released:  # Release 0.1.0 stored a flat gradient as convergence.
        dead = pl.col("lr") == 1
        source = source.having(
            outcome=pl.when(dead).then(pl.lit("converged")).otherwise("outcome"),
            passes_to_tolerance=pl.when(dead).then(5.0),
            baseline_loss=pl.lit(None, pl.Float64),
        )

    assert column(summary("best-lr", source), "best_lr")["adam"] == 0.1
    assert column(summary("final-loss", source), "median")["adam"] == best["final_loss"]
    assert summary("final-loss", source).verdict.startswith("adam ends at the lowest loss")
    assert column(summary("convergence", source), "median")["adam"] == best["final_loss"]
    assert column(summary("profile", source), "failed") == {"adam": 0, "rmsprop": 1}


def test_a_rate_that_kills_the_network_does_not_work(wine):
    rows = summary("best-lr", wine[1])

    assert column(rows, "highest_working_lr") == {"adam": 0.1, "rmsprop": None}


@pytest.mark.parametrize("metric", ["passes", "seconds"])
def test_a_profile_prices_the_first_point_within_the_tolerance_of_the_lowest_loss(metric):
    source = executed(model="mlp", optimizer=["sgd", "adam"], lr=0.02, steps=200, tolerance=0.5)
    runs = source.runs
    best, start = runs["final_loss"].min(), min(runs["initial_loss"][0], runs["baseline_loss"][0])
    spent = "seconds" if metric == "seconds" else "data_passes"
    costs = np.array(
        [t[spent][(t["loss"] <= (best + start) / 2).argmax()] for _, t in source.traces()]
    )

    found = summary("profile", source, metric=metric)

    expected = dict(zip(runs["optimizer"], costs / costs.min(), strict=True))
    assert column(found, "tau") == pytest.approx(expected)


def test_a_lower_loss_on_one_problem_sets_no_target_for_another():
    def result(run):
        loss = run.noise * {0.1: 1, 1: 1.2}[run.lr]
        return {"optimal_loss": None, "relative_gap": None, "final_loss": loss}

    found = summary("best-lr", made_up(result, model="mlp", noise=[1, 70], lr=[0.1, 1]))

    assert column(found, "working_rates", "noise") == {1: 2, 70: 2}


def test_a_networks_data_has_its_condition_number_measured():
    source = executed(**preset("nonconvex") | {"steps": 1, "optimizer": "sgd", "lr": 0.01})

    found = summary("conditioning", source)

    expected = {10: 10, 1000: 1000}
    assert column(found, "median", "condition_number") == pytest.approx(expected, rel=0.15)
    assert "singular" not in str(found.notes)


def test_no_exponent_is_fitted_to_targets_that_the_runs_set_themselves():
    source = executed(model=["least_squares", "mlp"], condition_number=[1, 10], steps=300)

    assert "no known optimum" in summary("scaling", source.where(model="mlp")).verdict
    assert column(summary("scaling", source), "problems") == {"sgd": 2}
