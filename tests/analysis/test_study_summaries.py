import polars as pl
import pytest

from optsweep_core.analysis.registry import summarize
from optsweep_core.domain.errors import Invalid, NotFound
from tests.analysis.sources import column, diverged, executed, made_up, summary

ENDINGS = {
    1: {"final_loss": 5.0},
    2: {"final_loss": 2e6},
    3: {"final_loss": 500.0, "outcome": "diverged"},
    4: diverged(True),
}


def test_the_rules_dispute_slow_runs_and_runs_that_grew_a_little():
    source = made_up(lambda run: ENDINGS[run.lr], lr=list(ENDINGS))

    growth = summary("divergence", source, ["lr"])
    threshold = summary("divergence", source, ["lr"], "threshold")

    assert (growth.rule, threshold.rule) == ("growth", "threshold")
    assert column(growth, "diverged", "lr") == {1: 0, 2: 0, 3: 1, 4: 1}
    assert column(threshold, "diverged", "lr") == {1: 0, 2: 1, 3: 0, 4: 1}
    assert column(growth, "disputed", "lr") == {1: 0, 2: 1, 3: 1, 4: 0}


def test_a_spec_with_a_threshold_is_judged_by_it():
    source = made_up(lambda run: ENDINGS[run.lr], lr=list(ENDINGS), divergence_threshold=100)

    found = summary("divergence", source, [])

    assert (found.rule, found.rows[0]["diverged"]) == ("threshold", 3)


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("final-loss", "final_loss"),
        ("oscillation", "oscillation"),
        ("gradient-norm", "mean_gradient_norm"),
    ],
)
def test_means_over_survivors_equal_those_of_pandas(small_study, name, field):
    import pandas as pd

    by = ["optimizer", "condition_number"]
    runs = pd.DataFrame(small_study.runs.to_dict(as_series=False))
    expected = runs[runs.final_loss <= 1e4].groupby(by)[field].agg(["mean", "median", "count"])

    for row in summary(name, small_study, by).rows:
        key = tuple(row[factor] for factor in by)
        mean, median, kept = expected.loc[key] if key in expected.index else (None, None, 0)
        assert (row["mean"], row["median"]) == pytest.approx((mean, median))
        assert (row["runs"], row["excluded"]) == (18, 18 - kept)


def test_an_undefined_value_is_excluded_but_not_called_divergent():
    (row,) = summary("oscillation", executed(steps=1)).rows

    assert (row["mean"], row["excluded"], row["diverged"]) == (None, 1, 0)


def test_outcome_shares_count_every_run_once(small_study):
    rows = summary("outcomes", small_study, []).rows

    counts = dict(small_study.runs["outcome"].value_counts().rows())
    assert {row["outcome"]: row["count"] for row in rows if row["count"]} == counts
    assert sum(row["share"] for row in rows) == pytest.approx(1)


@pytest.mark.parametrize(("clock", "other"), [("hardware", "gpu"), ("seconds_basis", "projected")])
@pytest.mark.parametrize("name", ["cost", "profile", "scaling"])
def test_seconds_are_never_pooled(name, clock, other):
    def result(run):
        return {"seconds_to_tolerance": 1.0} | ({clock: other, "seconds": 9.0} if run.seed else {})

    source = made_up(result, seed=[0, 1], condition_number=[10, 100])

    found = summary(name, source, **({} if name == "cost" else {"metric": "seconds"}))

    assert found.by == ["optimizer", clock]
    assert len(column(found, "optimizer", clock)) == 2
    assert any("never pooled" in note for note in found.notes)
    if name == "cost":
        assert sorted(row["mean_seconds"] for row in found.rows) == [0.1, 9.0]
    assert "never pooled" in summary("effects", source, metric="seconds").verdict


def test_auto_and_absent_levels_are_groups_and_come_last():
    source = made_up(
        optimizer=["adam", {"name": "momentum", "momentum": [0.99, 0.5]}],
        lr=["auto", 0.1],
        seed=[0, 1],
    )

    rows = summary("divergence", source, ["optimizer.momentum", "lr"]).rows

    assert [(row["optimizer.momentum"], row["lr"]) for row in rows] == [
        (momentum, lr) for momentum in (0.5, 0.99, None) for lr in (0.1, None)
    ]
    assert all(row["divergence_rate_high"] for row in rows)


def test_the_order_of_a_spec_leaves_no_mark():
    first, second = (executed(optimizer=names) for names in (["adam", "sgd"], ["sgd", "adam"]))

    assert summary("final-loss", first).rows == summary("final-loss", second).rows


def test_unfinished_runs_are_counted_apart(small_study):
    found = summary("divergence", small_study.unfinished(100), [])

    assert not found.complete
    assert found.rows[0]["runs"] == 100
    assert found.notes[0] == "Partial: 100 of 216 runs are done (116 pending)."


def test_a_filter_that_matches_nothing_says_so(small_study):
    found = summary("cost", small_study.where(pl.col("lr") > 1))

    assert (found.rows, found.verdict) == ([], "No run matches the filters.")


@pytest.mark.parametrize(
    ("name", "request_", "message"),
    [
        ("cost", {"by": ["optimiser"]}, "by: .*'optimizer'"),
        ("cost", {"by": ["final_loss"]}, "by: "),
        ("cost", {"rule": "grwoth"}, "rule: .*'growth'"),
        ("cost", {"metric": "gap"}, "metric: cost does not take it"),
        ("effects", {"metric": "gaps"}, "metric: .*'gap'"),
        ("scaling", {"x": "lr"}, "x: "),
        ("scaling", {"x": "n_samples", "by": ["n_samples"]}, "by: "),
        ("best-lr", {"by": ["lr"]}, "by: "),
        ("stability-map", {"x": "lr", "y": "lr"}, "y: "),
    ],
)
def test_a_bad_request_names_its_field(small_study, name, request_, message):
    with pytest.raises(Invalid, match=message):
        summary(name, small_study, **request_)


def test_an_unknown_summary_names_the_nearest(small_study):
    with pytest.raises(NotFound, match="final-loss"):
        summarize("final_los", small_study)
