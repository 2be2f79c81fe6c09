"""Critical rates and tuning, from the spec to the answer."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from optsweep_core.domain.errors import Invalid
from tests.support.lab import SMALL

RANGE = {"min": 1e-4, "max": 1, "scale": "log"}
TUNING = SMALL | {
    "condition_number": [10, 100],
    "steps": 15,
    "optimizer": [
        {"name": "adamw", "lr": RANGE | {"max": 100}, "beta2": [0.9, 0.999]},
        {"name": "momentum", "lr": RANGE, "momentum": {"min": 0.0, "max": 0.99}},
        {"name": "sgd", "lr": RANGE | {"min": 1e-7, "max": 1e-5}},
    ],
    "search": {"kind": "tune", "trials": 16},
    "seed": {"min": 0, "max": 4},
}


def finished(client, spec):
    sweep = client.wait(client.submit(spec), progress=False)
    assert sweep.state == "done"
    return sweep


@pytest.fixture(scope="module", params=["sobol", "tpe"])
def tuned(client, request):
    return finished(client, TUNING | {"search": TUNING["search"] | {"sampler": request.param}})


def test_critical_rates_are_within_one_percent_of_theory_in_forty_runs(client):
    betas = [{"name": name, "beta": 0.8} for name in ("heavy_ball", "nesterov")]
    spec = SMALL | {"optimizer": ["sgd", "momentum", *betas], "condition_number": [10, 1000]}
    spec |= {"steps": 3000, "search": "critical_lr"}
    sweep = finished(client, spec)
    assert sweep.total <= client.plan(spec).total <= 8 * 40
    rows = client.findings(sweep, "critical-lr").rows
    assert len(rows) == 8
    for row in rows:
        run = client.first_runs(
            sweep, 1, optimizer=row["optimizer"], condition_number=row["condition_number"]
        )[0]
        share = {"sgd": 1, "momentum": 1.9, "heavy_ball": 1.8, "nesterov": 1.8 / 2.6}
        theory = 2 * share[run.optimizer_name] / run.smoothness
        assert row["critical_lr"] == pytest.approx(theory, rel=0.01)
        assert row["stability_limit"] == pytest.approx(theory)
        assert row["stable_lr"] < row["divergent_lr"] <= 1.01 * row["stable_lr"]
        assert (row["edge"], row["runs"] <= 40) == ("clean", True)
    assert "phase=search" in client.findings(sweep, "divergence").verdict
    assert client.findings(sweep, "divergence", phase="search").counts.done == sweep.total


def test_each_entry_gets_equal_trials_and_its_best_runs_on_other_seeds(client, tuned):
    runs = client.runs(tuned)
    studies = runs.partition_by("entry", "condition_number")
    assert len(studies) == 6
    for study in studies:
        trials, final = study.filter(phase="search"), study.filter(phase="final")
        assert (trials.height, final["seed"].to_list()) == (16, [0, 1, 2, 3, 4])
        assert not {*trials["seed"]} & {*final["seed"]}
        best = trials.sort("final_loss", nulls_last=True).select("optimizer", "lr").row(0)
        assert final.select("optimizer", "lr").unique().rows() == [best]


def test_summaries_take_the_final_runs_of_each_entry(client, tuned):
    losses = client.summary(tuned, "final-loss", by=["optimizer", "condition_number"])
    assert losses["optimizer"].unique(maintain_order=True).to_list() == ["sgd", "momentum", "adamw"]
    assert losses["runs"].to_list() == [5] * 6
    assert client.runs(tuned, optimizer="adamw", phase="search").height == 32
    compared = client.findings(tuned, "compare", baseline="momentum", optimizer=["sgd", "momentum"])
    assert [row["losses"] for row in compared.rows] == [5, 5]
    assert "edge of its range for sgd (lr)" in compared.verdict
    for info in client.summaries():
        assert client.findings(tuned, info.name).counts.done == (
            126 if info.name in ("tuning", "critical-lr") else 30
        )


def test_the_tuning_summary_follows_the_best_value_so_far(client, tuned):
    rows = client.summary(tuned, "tuning", optimizer="momentum", condition_number=10)
    trials = client.runs(tuned, optimizer="momentum", condition_number=10, phase="search")
    losses = trials.select(pl.when(pl.col("outcome") != "diverged").then("final_loss")).to_series()
    assert rows["trials"].to_list() == list(range(1, 17))
    np.testing.assert_array_equal(rows["best"], np.fmin.accumulate(losses.to_numpy()))
    assert rows.filter("winner")["value"].to_list() == [losses.min()]
    assert b"Best final loss" in client.figure(tuned, "tuning", format="svg").content


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"search": {"kind": "tune", "metric": "test_loss"}, "test": 0.2}, "test split"),
        ({"search": {"kind": "tune", "metric": "validation_loss"}}, "validation: 0.2"),
        ({"search": {"kind": "tune", "metric": "seconds"}}, "have no 'seconds'"),
        ({"search": "tune", "optimizer": {"name": "sgd", "steps": [5, 50]}}, "cannot be tuned"),
        ({"search": {"kind": "tune", "trials": 10_000}, "l2": list(range(101))}, "limit"),
        ({"search": "critical_lr", "lr": 0.1}, "sets the rates"),
        ({"search": {"kind": "critical_lr", "min": 2, "max": 1}}, "not below max"),
        ({"lr": RANGE}, "count"),
    ],
)
def test_a_search_that_cannot_be_fair_is_refused(client, keys, words):
    with pytest.raises(Invalid, match=words):
        client.submit(SMALL | keys)


def test_run_prints_a_searchs_answer(remote):
    Path("tune.json").write_text(json.dumps(TUNING | {"condition_number": 10}))
    printed = remote("run", "tune.json", "-o", "tuned").out
    assert "For momentum, the winner is lr = " in printed
    assert "adamw (it wins 0 and loses 5 of 5 pairs, with a corrected p of" in printed
    assert {"tuning.png", "compare.png"} <= {file.name for file in Path("tuned").iterdir()}
    Path("edge.json").write_text(json.dumps(SMALL | {"search": "critical_lr"}))
    assert "The critical rate is 0.1" in remote("run", "edge.json").out
