"""The summaries about learning rates: best-lr and stability-map."""

import pytest

from tests.analysis.sources import column, diverged, executed, made_up, summary


@pytest.mark.parametrize("rates", [[10, 0.01], [0.01, 10]])
def test_the_stable_rate_wins_in_either_order(rates):
    (row,) = summary("best-lr", executed(lr=rates)).rows

    assert (row["best_lr"], row["at_edge"], row["working_rates"]) == (0.01, True, 1)


def test_a_diverged_rate_never_wins_even_alone_and_under_the_threshold():
    source = executed(lr=10, steps=1, divergence_threshold=1e30)

    found = summary("best-lr", source, rule="threshold")

    assert found.rows[0]["best_lr"] is None
    assert "No rate works" in found.verdict


def test_one_diverged_seed_rules_a_rate_out():
    def result(run):
        return {"relative_gap": 0.01 / run.lr} | diverged(run.lr == 3 and run.seed == 2)

    (row,) = summary("best-lr", made_up(result, lr=[1, 2, 3], seed=[0, 1, 2])).rows

    assert (row["best_lr"], row["at_edge"]) == (2, False)


def test_among_converged_rates_the_quickest_wins_and_the_range_stops_at_a_divergence():
    def result(run):
        reached = {"passes_to_tolerance": 5 if run.lr == 0.1 else 40, "relative_gap": 1e-9 / run.lr}
        return {"outcome": "converged", **reached} | diverged(run.lr == 10)

    (row,) = summary("best-lr", made_up(result, lr=[0.01, 0.1, 1, 10, 100])).rows

    assert (row["best_lr"], row["lowest_working_lr"], row["highest_working_lr"]) == (0.1, 0.01, 1)
    assert row["width_decades"] == pytest.approx(2)


def test_scales_of_the_auto_rate_are_searched_for_each_problem():
    source = executed(condition_number=[100, 1000], lr_scale=[0.5, 1.5, 2.5])

    found = summary("best-lr", source)

    winners = source.runs.filter(lr_scale=1.5).select("condition_number", "effective_lr")
    assert column(found, "best_lr", "condition_number") == dict(winners.rows())
    assert {row["best_lr_scale"] for row in found.rows} == {1.5}


def test_the_map_sets_outcomes_beside_theory():
    source = executed(optimizer=["sgd", "adam"], condition_number=[10, 1000], lr=[1e-4, 0.01, 1])

    found = summary("stability-map", source)

    assert found.by == ["optimizer", "condition_number", "lr"]
    sgd, adam = found.rows[:6], found.rows[6:]
    assert [row["outcome"] == "diverged" for row in sgd] == [0, 0, 1, 0, 1, 1]
    assert [row["predicted_unstable"] for row in sgd] == [0, 0, 1, 0, 1, 1]
    assert {row["agreement"] for row in sgd} == {1}
    assert {row["agreement"] for row in adam} == {None}
    assert "right on 6 of 6 runs" in found.verdict


def test_the_map_takes_any_two_factors_and_counts_where_theory_was_wrong():
    source = made_up(
        lambda run: {"predicted_stable": True} | diverged(run.lr == 1),
        optimizer={"name": "momentum", "momentum": [0.5, 0.8]},
        noise=[0, 1],
        lr=[1, 2, 3, 4],
    )

    found = summary("stability-map", source, [], x="optimizer.momentum", y="noise")

    assert found.by == ["noise", "optimizer.momentum"]
    assert [(row["outcome"], row["agreement"]) for row in found.rows] == [("improving", 0.75)] * 4
