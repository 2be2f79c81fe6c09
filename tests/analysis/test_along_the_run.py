"""Summaries that read traces: at another tolerance, against seconds, and of the sharpness."""

import dataclasses

import polars as pl
import pytest
from numpy.lib.recfunctions import drop_fields

from optsweep_core.analysis.plan import plan_warnings
from optsweep_core.analysis.registry import render, summarize
from optsweep_core.domain.errors import Invalid
from optsweep_core.planning.spec import parse_spec
from tests.analysis.sources import SMALL, column, executed, made_up, preset, summary

SWEEP = {"optimizer": ["sgd", "heavy_ball", "saga", {"name": "sgd", "batch_size": 20}], "steps": 60}
SWEEP |= {
    "condition_number": [3, 10, 30],
    "lr_scale": [0.5, 1, 3],
    "seed": [0, 1],
    "record_every": 0.5,
}


@pytest.fixture(scope="module")
def source():
    return executed(**SWEEP)


@pytest.mark.parametrize("tolerance", [1e-2, 1e-10])
def test_another_tolerance_gives_what_running_again_with_it_would(source, tolerance):
    again = executed(**SWEEP, tolerance=tolerance)
    for name in ("outcomes", "best-lr", "profile", "scaling", "final-loss"):
        asked = summary(name, source, tolerance=str(tolerance))
        assert (asked.rows, asked.tolerance) == (summary(name, again).rows, tolerance), name
    assert summary("outcomes", again).rows != summary("outcomes", source).rows
    assert b"tolerance" in render(summarize("cost", source, tolerance=tolerance), "csv")


def test_runs_that_stopped_early_cannot_answer_for_a_tighter_tolerance():
    stopped = executed(steps=500, tolerance=1e-3, stop_at_tolerance=True)
    assert "stopped at the spec's tolerance" in summary("profile", stopped, tolerance=1e-8).verdict
    assert summary("profile", stopped, tolerance=0.1).rows
    with pytest.raises(Invalid, match="tolerance"):
        summary("profile", stopped, tolerance="2")


def test_curves_run_against_seconds_and_keep_their_bases_apart(source):
    one = source.where(pl.col("batch_size").is_null(), condition_number=10, lr_scale=1, seed=0)
    found = summary("convergence", one, by=["optimizer"], x="seconds")
    assert found.by == ["optimizer", "seconds_basis"]
    assert column(found, "seconds") == dict(one.runs.select("optimizer", "seconds").rows())
    assert column(found, "median") == dict(one.runs.select("optimizer", "relative_gap").rows())

    released = {run: drop_fields(trace, "seconds") for run, trace in one.points.items()}
    old = summary(
        "convergence", dataclasses.replace(one, points=released), ["optimizer"], x="seconds"
    )
    assert column(old, "median") == column(found, "median")


def test_curves_show_points_within_an_epoch():
    found = summary("convergence", executed(batch_size=10, steps=1, record_every=0.1))
    assert [row["data_passes"] for row in found.rows] == pytest.approx([k / 10 for k in range(11)])
    assert len({row["median"] for row in found.rows}) == 11


def test_one_optimizers_recipes_are_kept_apart_and_unlike_ones_are_named():
    swept = made_up(
        optimizer=["sgd", "adam"], lr_schedule=["constant", "cosine"], n_features=[2, 3]
    )
    assert summary("final-loss", swept).by == ["optimizer", "n_features", "lr_schedule"]
    entries = ["sgd", {"name": "adam", "warmup": 0.1}]
    assert "differ in warmup" in summary("final-loss", made_up(optimizer=entries)).verdict
    assert "unequal_recipes" in [
        w.code for w in plan_warnings(parse_spec(SMALL | {"optimizer": entries}))
    ]


def test_a_budget_of_passes_makes_work_equal():
    keys = {"optimizer": ["sgd", "svrg", "lbfgs"], "model": "mlp"}
    for budget, is_unequal in [({"steps": 10}, True), ({"passes": 12}, False)]:
        codes = [warning.code for warning in plan_warnings(parse_spec(SMALL | keys | budget))]
        assert ("unequal_work" in codes) == is_unequal
        assert (
            "Work is unequal" in str(summary("cost", executed(**keys, **budget)).verdict)
        ) == is_unequal


def test_in_the_preset_the_sharpness_settles_at_each_methods_limit():
    """On its first seed, and with fewer records, to keep the test short."""
    found = summary(
        "sharpness", executed(**preset("edge-of-stability") | {"seed": 0, "record_every": 100})
    )
    late = pl.DataFrame(found.rows, infer_schema_length=None).filter(pl.col("step") >= 2000)
    for name, lr, limit, sharpness in (
        late.group_by("optimizer", "lr", "limit").agg(pl.median("sharpness")).rows()
    ):
        assert limit == pytest.approx({"sgd": 2, "adam": 38}[name] / lr)
        assert sharpness == pytest.approx(limit, rel=0.1)
    assert found.verdict.startswith("The sharpness ends at its limit for sgd")
    assert "below" not in found.verdict


def test_a_limit_is_drawn_only_where_theory_has_one():
    entries = [
        "momentum",
        "adam",
        {"name": "sgd", "batch_size": 20},
        {"name": "heavy_ball", "clip_norm": 1},
    ]
    found = summary("sharpness", executed(optimizer=entries, lr=0.01, steps=3, record="sharpness"))
    assert column(found, "limit") == {
        "momentum": pytest.approx(380),
        **dict.fromkeys(["adam", "sgd", "heavy_ball"]),
    }
    assert "record: [sharpness]" in summary("sharpness", executed(steps=1)).verdict
