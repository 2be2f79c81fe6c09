import json
import os
import re
import signal
import subprocess
from pathlib import Path

import polars as pl
import psutil
import pytest

from optsweep_cli.commands.report import choose_views
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.presets import preset_text
from optsweep_core.domain.specs.documents import load_document
from optsweep_core.planning.spec import parse_spec
from tests.support.lab import COMMAND, SMALL, kill_tree
from tests.support.programs import free_port, until

# The gradient of the first steps is too small to matter, so the loss stays above the threshold.
STUDY = SMALL | {
    "n_samples": [50, 200],
    "condition_number": [10, 100],
    "optimizer": ["sgd", "adam"],
    "lr": [1e-6, 1],
    "steps": 5,
    "divergence_threshold": 1,
}
ENDLESS = {"name": "adam", "steps": 1e6, "batch_size": 1, "lr": [1e-3, 2e-3]}


def figures_for(grid, document):
    spec = parse_spec(document)
    sweep = grid.model_copy(update={"spec": spec.document, "varied": spec.grid.varied()})
    return [view.name for view in choose_views(sweep)[1]]


def test_the_figures_follow_from_what_varies(grid):
    assert figures_for(grid, load_document(preset_text("paper").encode(), Limits())) == [
        "divergence-by-condition-number",
        "divergence-by-n-samples",
        "final-loss",
        "oscillation",
        "cost",
    ]
    swept = figures_for(grid, SMALL | {"lr": [0.1, 1], "condition_number": [1, 10]})
    assert {"divergence-by-lr", "best-lr", "stability-map", "scaling"} <= set(swept)
    tuned = [{"name": "sgd", "lr": 0.1}, {"name": "adam", "lr": 1}]
    assert "best-lr" not in figures_for(grid, SMALL | {"optimizer": tuned})


def test_run_prints_what_its_csv_holds_and_keeps_earlier_results(remote):
    Path("study.json").write_text(json.dumps(STUDY | {"name": "../x"}))
    outcome = remote("run", "study.json")
    (folder,) = Path("results").iterdir()
    assert re.fullmatch(r"x-\d+", folder.name)
    assert len(list(folder.glob("*.png"))) == 5
    assert "κ is tied to scale" in outcome.err

    runs = pl.read_csv(folder / "runs.csv").with_columns(over=pl.col("final_loss") > 1)
    for (name,), own in runs.group_by("optimizer"):
        assert re.search(rf"^{name} +{own['over'].sum()}/8 .* projected$", outcome.out, re.M)
    disputed = (runs["over"] != (runs["outcome"] == "diverged")).sum()
    assert f"dispute {disputed} of 16 runs" in outcome.out
    assert "by optimizer and κ" in outcome.out
    assert "by optimizer and n" in outcome.out

    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    (folder / "notes.txt").write_text("mine")
    again = remote("run", "-", "-o", folder, "--json", stdin=json.dumps(SMALL).encode())
    assert str(folder / "earlier") in again.err
    assert {file.name: file.read_bytes() for file in (folder / "earlier").iterdir()} == before
    assert set(os.listdir(folder)) == {*again.json["files"], "sweep.json", "earlier", "notes.txt"}  # noqa: PTH208


def test_a_folder_that_cannot_be_written_is_refused_before_any_run(remote, client):
    Path("taken").touch()
    sweeps = len(client.sweeps())
    assert "--out" in remote("run", "paper", "--out", "taken/here", status=2).err
    assert len(client.sweeps()) == sweeps


def test_a_sweep_that_its_own_workers_cannot_serve_is_refused(command, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    children = set(psutil.Process().children())
    spec = json.dumps(SMALL | {"hardware": "A100"}).encode()
    assert "'A100'" in command("run", "-", "--workers", 1, stdin=spec, status=2).err
    assert set(psutil.Process().children()) <= children
    assert command("list", "--json").json == []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_rest_keeps_what_is_done_and_leaves_no_process(command, stop):
    Path("spec.json").write_text(json.dumps(SMALL | {"optimizer": ["sgd", ENDLESS]}))
    with Path("log.txt").open("wb") as log:
        arguments = [*COMMAND, "run", "spec.json", "--workers", "1"]
        process = subprocess.Popen(arguments, stderr=log, start_new_session=True)
    try:
        until(lambda: "1/3 runs" in Path("log.txt").read_text(), 120)
        children = psutil.Process(process.pid).children(recursive=True)
        # A terminal signals the whole group.
        os.killpg(process.pid, stop)
        assert process.wait(60) == 128 + stop
    finally:
        if process.poll() is None:
            kill_tree(process)
    assert children
    assert not any(child.is_running() for child in children)
    assert "Traceback" not in Path("log.txt").read_text()
    counts = command("status", 1, "--json").json["counts"]
    assert counts == {"pending": 0, "running": 0, "done": 1, "failed": 0, "cancelled": 2}
    assert command("summary", 1, "cost", "--json").json["rows"][0]["optimizer"] == "sgd"


def test_run_sets_rivals_side_by_side_at_their_best_rates_with_their_work(remote):
    entries = ["sgd", "adam", {"name": "lbfgs", "lr": 1}]
    spec = SMALL | {"optimizer": entries, "lr": [1e-4, 0.01, 1], "steps": 10}
    outcome = remote("run", "-", stdin=json.dumps(spec).encode())

    losses = outcome.out.partition("Median final loss, at the best rates")[2]
    assert re.search(r"^optimizer +best lr +passes +diverged +loss$", losses, re.M)
    assert re.search(r"^sgd +0\.01 +10 +0/1 ", losses, re.M)
    assert re.search(r"^lbfgs ends at the lowest loss .*\nWork is unequal", losses, re.M)
    assert outcome.out.count("Tuning is unequal") == 1
