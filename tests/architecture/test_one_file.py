"""A model, a metric and a search are each one file. `added` has one of each.

They are dropped into a copy of the core, on which a real server and its workers then run.
"""

import io
import shutil
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import optimize, special

import optsweep_core
from optsweep import Client, Invalid
from tests.support.lab import COMMAND, SMALL, Lab

HUBER = SMALL | {
    "model": ["least_squares", {"name": "huber", "delta": [1, 3]}],
    "optimizer": ["sgd", "saga", {"name": "newton", "line_search": True}],
    "seed": [0, 1],
    "steps": 25,
    "n_samples": 40,
    "record": "largest_weight",
}
CLIMB = SMALL | {"lr": 0.01, "seed": [0, 1], "search": {"kind": "climb", "factor": 3}}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extended")
    core, ignored = folder / "optsweep_core", shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(optsweep_core.__file__).parent, core, ignore=ignored)
    shutil.copytree(Path(__file__).with_name("added"), core, dirs_exist_ok=True)
    with Lab(folder / "data", 1, env={"PYTHONPATH": str(folder)}) as running:
        yield running


@pytest.fixture(scope="module")
def client(lab):
    with Client(lab.url, "") as connected:
        yield connected


@pytest.fixture(scope="module")
def sweep(client):
    return client.wait(client.submit(HUBER), progress=False)


def command(lab, *words):
    arguments = [*COMMAND, *map(str, words), "--server", lab.url]
    return subprocess.run(arguments, env=lab.env, check=True, capture_output=True, text=True).stdout


def test_the_model_is_in_the_spec_and_the_plan(lab, client):
    assert list({info.name: info for info in client.models()}["huber"].options) == ["delta"]
    assert "huber" in str(lab.get("/openapi.json")["components"]["schemas"]["Spec"])
    assert "Where it bends" in command(lab, "models", "huber")
    plan = client.plan(HUBER)
    assert (plan.total, plan.memory_bytes > 0) == (18, True)
    with pytest.raises(Invalid, match="above 0") as refusal:
        client.plan(HUBER | {"model": {"name": "huber", "delta": 0}})
    assert refusal.value.field == "model.delta"


def test_its_runs_reach_the_minimum_that_scipy_finds(lab, client, sweep, tmp_path):
    assert (sweep.state, sweep.varied) == ("done", ["seed", "model", "optimizer", "model.delta"])
    runs = client.runs(sweep, **{"model.delta": 3, "optimizer": "newton", "seed": 1})
    (run,) = runs.to_dicts()
    assert (run["model"], run["model_name"], run["model.delta"]) == ("huber(delta=3)", "huber", 3)
    command(lab, "rows", run["id"], tmp_path / "rows.npz")
    rows = np.load(tmp_path / "rows.npz")
    found = optimize.minimize(
        lambda w: special.pseudo_huber(3, rows["X"] @ w - rows["y"]).mean(), rows["w0"], tol=1e-10
    )
    assert run["final_loss"] == pytest.approx(found.fun, rel=1e-9)
    assert run["largest_weight"] == pytest.approx(abs(found.x).max(), rel=1e-5)
    assert "diverged" not in client.runs(sweep)["outcome"]
    assert "huber(delta=3)" in command(lab, "runs", sweep.id, "model.name=huber")


def test_every_summary_answers_and_keeps_its_variants_apart(client, sweep):
    for info in client.summaries():
        assert client.findings(sweep, info.name).complete
    assert set(client.summary(sweep, "final-loss")["model"]) == {
        "least_squares",
        "huber",
        "huber(delta=3)",
    }
    by_option = client.summary(sweep, "outcomes", by="model.delta")
    assert by_option["model.delta"].unique(maintain_order=True).to_list() == [1, 3, None]


def test_the_dashboard_shows_the_model_and_the_metric(lab, client, sweep):
    run = client.first_runs(sweep, 1, model="huber(delta=3)")[0]
    for path, texts in {
        "/new": ["huber", "Options: delta"],
        f"/sweeps/{sweep.id}?summary=final-loss": [
            "huber(delta=3)",
            'name="model.delta" value="3"',
        ],
        f"/sweeps/{sweep.id}?summary=convergence&metric=largest_weight": ["largest_weight"],
        f"/sweeps/{sweep.id}/runs?model.delta=3": ["huber(delta=3)", "of 6 runs"],
        f"/runs/{run.id}": ["model.delta", "Largest weight"],
        f"/runs/{run.id}/trace.svg": ["Largest weight"],
    }.items():
        page = lab.http.get(path).raise_for_status().text
        assert [text for text in texts if text not in page] == [], path


def test_the_metric_is_in_traces_exports_and_curves(client, sweep):
    keys = {"model": "huber", "optimizer": "sgd", "seed": 0}
    run = client.run_detail(client.first_runs(sweep, 1, **keys)[0].id)
    assert run.trace.largest_weight[-1] == run.metrics["largest_weight"] > 0
    exported = pl.read_csv(io.BytesIO(client.export(sweep, **keys)))
    assert exported["largest_weight"].to_list() == [run.metrics["largest_weight"]]
    curve = client.summary(sweep, "convergence", metric="largest_weight", x="steps", **keys)
    assert curve["median"].to_list() == run.trace.largest_weight


def test_the_search_adds_runs_until_it_has_its_answer(client):
    assert client.plan(CLIMB).total == 40
    begun = client.submit(CLIMB)
    ended = client.wait(begun, progress=False)
    assert (begun.sealed, ended.sealed, ended.state, ended.varied) == (
        False,
        True,
        "done",
        ["seed", "lr"],
    )
    for _, runs in client.runs(ended).group_by("seed"):
        assert runs["lr"].to_list() == pytest.approx([0.01 * 3**k for k in range(len(runs))])
        assert (runs["lr"] > runs["stability_limit"]).to_list() == [False] * (len(runs) - 1) + [
            True
        ]
    assert client.findings(ended, "divergence", by="lr").complete


def test_a_search_that_fails_is_never_taken_for_done(lab, client):
    too_few = CLIMB | {"search": {"kind": "climb", "rounds": 2}}
    ended = client.wait(client.submit(too_few), progress=False)
    assert (ended.state, ended.sealed, ended.counts.done) == ("cancelled", False, 4)
    assert "more runs than it planned" in lab.log.read_text()
    found = client.findings(ended, "divergence")
    assert (found.complete, "may add runs" in found.notes[0]) == (False, True)
