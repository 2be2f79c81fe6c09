"""The summaries about work to a solution: convergence, profile and scaling."""

import numpy as np
import pytest
from scipy import stats

from tests.analysis.sources import column, executed, made_up, summary


@pytest.mark.parametrize(
    ("metric", "name"),
    [("loss", "loss"), ("gradient_norm", "gradient_norm"), ("gap", "relative_gap")],
)
def test_convergence_gives_the_quartiles_of_the_traces(metric, name):
    source = executed(seed=[0, 1, 2, 3], steps=20)

    rows = summary("convergence", source, metric=metric, x="steps").rows

    traces = np.array([trace[name] for _, trace in source.traces()])
    found = [[row["lower_quartile"], row["median"], row["upper_quartile"]] for row in rows]
    assert np.array(found) == pytest.approx(np.quantile(traces, [0.25, 0.5, 0.75], axis=0).T)


def test_no_progress_shows_before_its_passes_are_paid():
    source = executed(optimizer="newton", steps=1)

    *before, last = summary("convergence", source).rows

    assert len(before) > 1
    assert {row["median"] for row in before} == {1}
    assert last["data_passes"] == source.runs["data_passes"][0]
    assert last["median"] < 1e-20


def test_convergence_at_the_best_rates_is_that_of_those_rates_alone():
    source = executed(condition_number=[10, 100, 1e6], lr=[0.001, 0.02, 5], seed=[0, 1])
    chosen = {row["condition_number"]: row["best_lr"] for row in summary("best-lr", source).rows}
    assert chosen == {10: 0.02, 100: 0.001, 1e6: None}

    tuned = summary("convergence", source, rates="best")

    for kappa, lr in chosen.items():
        alone = summary("convergence", source.where(condition_number=kappa, lr=lr or 0.001))
        named = [row | {"best_lr": lr or 0.001} for row in alone.rows]
        assert [row for row in tuned.rows if row["condition_number"] == kappa] == named
        assert not any("pools" in note for note in alone.notes)
    assert summary("convergence", source).rows == tuned.rows
    pooled = summary("convergence", source, rates="all")
    assert any("pools its rates" in note for note in pooled.notes)


def test_models_share_a_curve_only_where_there_would_be_too_many_panels():
    models = ["least_squares", "logistic"]
    few, many = (executed(model=models, condition_number=[1, 2, 3, 4][:k]) for k in (3, 4))
    assert summary("convergence", few).by == ["optimizer", "condition_number", "model"]
    assert summary("convergence", many).by == ["optimizer", "condition_number"]


def test_a_rate_that_only_differs_between_optimizers_makes_no_panels():
    entries = [{"name": "sgd", "lr": 0.01}, "newton"]
    source = executed(optimizer=entries, standardize=[False, True])
    assert summary("convergence", source).by == ["optimizer", "standardize"]

    source = executed(optimizer=[*entries, {"name": "sgd", "lr": 0.02}])
    assert summary("convergence", source, rates="all").by == ["optimizer", "lr"]


def test_diverged_runs_count_against_the_median_and_do_not_drop_out():
    source = executed(lr=[0.01, 1, 2], steps=200)

    rows = summary("convergence", source, ["optimizer"], rates="all").rows

    assert (rows[0]["diverged"], rows[0]["median"]) == (0, 1)
    assert (rows[-1]["diverged"], rows[-1]["median"], rows[-1]["runs"]) == (2, None, 3)


def test_a_network_has_no_gap_so_its_loss_is_shown():
    source = executed(model="mlp", width=2, optimizer="adam", steps=3)

    assert {row["metric"] for row in summary("convergence", source).rows} == {"loss"}
    assert "no known optimum" in summary("convergence", source, metric="gap").verdict


def test_a_profile_counts_failures_and_takes_each_optimizer_at_its_best_rate():
    passes = {"sgd": [10, 40, None, None], "adam": [20, 10, 30, None]}

    def result(run):
        cost = passes[run.optimizer][int(run.noise)]
        return {"passes_to_tolerance": cost and cost * run.lr}

    source = made_up(result, optimizer=list(passes), noise=[0, 1, 2, 3], lr=[1, 7])

    found = summary("profile", source)

    assert [(row["optimizer"], row["tau"], row["share"]) for row in found.rows] == [
        ("sgd", 1, 0.25),
        ("sgd", 4, 0.5),
        ("adam", 1, 0.5),
        ("adam", 2, 0.75),
    ]
    assert column(found, "failed") == {"sgd": 2, "adam": 1}
    unfinished = summary("profile", source.unfinished(6))
    assert column(unfinished, "problems") == {"sgd": 1, "adam": 1}


def test_problems_solved_at_the_start_are_ties():
    source = made_up(lambda run: {"passes_to_tolerance": 0}, optimizer=["sgd", "adam"])

    assert column(summary("profile", source), "share") == {"sgd": 1, "adam": 1}


def test_cost_grows_as_kappa_for_gradient_descent_and_as_its_root_for_nesterov():
    source = executed(
        n_samples=10_000,
        n_features=20,
        condition_number=[10, 100, 1000],
        optimizer=["sgd", "nesterov"],
        steps=20_000,
        tolerance=1e-12,
        stop_at_tolerance=True,
        seed=[0, 1, 2],
    )

    found = summary("scaling", source)

    assert column(found, "exponent") == pytest.approx({"sgd": 1, "nesterov": 0.5}, abs=0.1)
    assert column(found, "unreached") == {"sgd": 0, "nesterov": 0}


def test_an_exponent_has_the_t_interval_of_its_seeds():
    powers = np.random.default_rng(0).normal(0, 0.1, 5)
    source = made_up(
        lambda run: {"passes_to_tolerance": run.n_features ** powers[run.seed]},
        n_features=[2, 5, 40],
        seed=[0, 1, 2, 3, 4],
    )

    (row,) = summary("scaling", source).rows

    assert (row["x"], row["exponent"]) == ("n_features", pytest.approx(powers.mean()))
    expected = stats.ttest_1samp(powers, 0).confidence_interval()
    assert (row["exponent_low"], row["exponent_high"]) == pytest.approx(expected)


def test_unreached_problems_are_counted_and_do_not_bend_the_fit():
    def result(run):
        cost = run.condition_number * run.noise
        return {"passes_to_tolerance": cost if cost <= 1000 and run.optimizer == "sgd" else None}

    source = made_up(
        result, optimizer=["sgd", "adam"], condition_number=[1, 10, 1000], noise=[1, 100]
    )

    found = summary("scaling", source)

    assert column(found, "exponent") == {"sgd": pytest.approx(1), "adam": None}
    assert column(found, "unreached") == {"sgd": 1, "adam": 6}
