import csv
import io
import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from optsweep_core.domain.presets import preset_names
from optsweep_core.optimizers import OPTIMIZERS
from tests.support.lab import SMALL
from tests.support.programs import free_port

HOSTILE = "[red]x[/b] :smile: \u009b31m \u202e"


def spec(**changes):
    return json.dumps(SMALL | changes).encode()


def test_submit_prints_the_id_alone_and_watch_follows_it(remote):
    sweep = int(remote("submit", "-", stdin=spec(seed=[1, 2])).out)
    assert remote("watch", sweep, "--json").json["counts"]["done"] == 2
    assert re.search(r"State +done", remote("status", sweep).out)
    assert sweep in [item["id"] for item in remote("list", "--json").json]
    assert remote("delete", sweep, "--json").json == {"deleted": sweep}
    assert "no sweep" in remote("status", sweep, status=3).err


def test_a_key_makes_a_submit_safe_to_repeat(remote, tmp_path):
    first, again = (remote("submit", "-", "--key", f"é {tmp_path}", stdin=spec()) for _ in "12")
    assert first.out == again.out
    remote("submit", "-", "--key", f"é {tmp_path}", stdin=spec(seed=5), status=2)


def test_a_cancelled_sweep_ends_a_watch_with_status_1(remote):
    submitted = remote("submit", "-", stdin=spec(hardware="elsewhere", reuse=False))
    assert "the hardware label 'elsewhere'" in submitted.err
    sweep = int(submitted.out)
    assert remote("cancel", sweep, "--json").json["state"] == "cancelled"
    remote("watch", sweep, status=1)
    assert remote("retry", sweep, "--json").json["state"] == "pending"
    assert "Partial" in remote("export", sweep).err
    remote("delete", sweep)


@pytest.mark.parametrize(
    ("arguments", "stdin", "status", "message"),
    [
        (["submit", "-"], b"optimizer: [sgd", 2, "Line 1"),
        (["submit", "-"], spec(optimizer="adma"), 2, "'adam'"),
        (["run", "papr"], b"", 3, "'paper'"),
        (["plan", "."], b"", 2, "Is a directory"),
        (["submit", "-", "--target", "y"], spec(), 2, "no data file"),
        (["runs", 1, "adam"], b"", 2, "NAME=VALUE"),
        (["plot", 1, "cost", "-o", "a.jpg"], b"", 2, ".png or .svg or .pdf"),
        (["export", 1, "-o", "a.csv", "--format", "parquet"], b"", 2, ".parquet"),
        (["run", "paper", "--plugin", __file__], b"", 2, "never takes code"),
        (["datasets", "show", "no such"], b"", 3, "no such"),
        (["optimizers", "lbfg"], b"", 3, "'lbfgs'"),
    ],
)
def test_a_refusal_is_one_message_and_a_status(remote, arguments, stdin, status, message):
    outcome = remote(*arguments, stdin=stdin, status=status)
    assert message in outcome.err
    assert (outcome.out, outcome.err.count("\n")) == ("", 1)


def test_a_server_out_of_reach_is_status_6(command, monkeypatch):
    monkeypatch.setattr("optsweep.connection.FIRST_CONTACT_SECONDS", 0)
    command("list", "--server", f"http://127.0.0.1:{free_port()}", status=6)


def test_a_name_stays_text_in_a_terminal(remote, monkeypatch):
    sweep = int(remote("submit", "-", stdin=spec(name=HOSTILE)).out)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "200")
    for arguments in (["status", sweep], ["list", "--limit", 3]):
        assert r"[red]x[/b] :smile: \x9b31m \u202e" in remote(*arguments).out
    assert remote("status", sweep, "--json").out.isascii()
    assert "\x1b]0;" not in remote("plan", "-", stdin=spec(**{"\x1b]0;x\a": 1}), status=2).err


def test_a_summary_is_the_same_in_every_form(remote, grid):
    asked = ("summary", grid.id, "divergence", "--by", "optimizer,lr", "condition_number=10")
    rows = remote(*asked, "--json").json["rows"]
    assert [(row["runs"], row["diverged"]) for row in rows] == [(1, 0), (1, 1)] * 3
    table = list(csv.DictReader(io.StringIO(remote(*asked, "--format", "csv").out)))
    assert [int(row["diverged"]) for row in table] == [row["diverged"] for row in rows]
    assert re.search(r"momentum\(momentum=0.5\) +1 +1 +1 +100%", remote(*asked).out)
    assert "Growth rule" in remote(*asked, "-o", "deep/t.tex").err
    assert r"\toprule" in Path("deep/t.tex").read_text()


def test_every_summary_prints_and_seconds_show_their_basis(remote, grid):
    names = [kind["name"] for kind in remote("summary", grid.id, "--json").json]
    printed = {name: remote("summary", grid.id, name).out for name in names}
    assert all(printed.values())
    lines = [line for line in printed["cost"].splitlines() if line.startswith(("sgd", "momentum"))]
    assert ["projected" in line for line in lines] == [True] * 3


def test_plot_never_overwrites_a_figure_that_it_named_itself(remote, grid):
    first, second = (remote("plot", grid.id, "cost", "--json").json["file"] for _ in "12")
    assert first != second
    assert Path(first).read_bytes().startswith(b"\x89PNG")
    remote("plot", grid.id, "cost", "-o", "cost.SVG")
    assert b"<svg" in Path("cost.SVG").read_bytes()


def test_export_and_runs_give_the_filtered_runs(remote, grid):
    remote("export", grid.id, "lr=1", "-o", "runs.parquet")
    ids = pl.read_parquet("runs.parquet")["id"].to_list()
    assert len(ids) == 6
    assert pl.read_csv(remote("export", grid.id, "lr=1").out.encode())["id"].to_list() == ids
    assert [run["id"] for run in remote("export", grid.id, "lr=1", "--json").json] == ids
    lines = remote("runs", grid.id, "outcome=diverged").out.splitlines()[2:]
    assert [int(line.split()[0]) for line in lines] == ids


def test_rows_replay_to_the_stored_losses(remote, client, grid):
    (run,) = client.first_runs(grid, 1, optimizer="sgd", lr=0.001)
    remote("rows", run.id, "problem")
    saved = np.load("problem")
    x, y, w = saved["X"], saved["y"], saved["w0"]
    for loss in client.run_detail(run.id).trace.loss:
        assert np.mean((x @ w - y) ** 2) == pytest.approx(loss, rel=1e-9)
        w = w - 0.001 * 2 * x.T @ (x @ w - y) / len(y)


def test_rows_too_large_for_memory_are_refused(remote, client):
    (run,) = client.first_runs(client.submit(SMALL | {"n_samples": 1e12}), 1)
    assert "TB" in remote("rows", run.id, "huge.npz", status=2).err
    assert not Path("huge.npz").exists()


def test_plan_names_the_flaws_of_the_study(remote):
    plan = remote("plan", "paper", "--json").json
    printed = remote("plan", "paper").out
    assert printed.startswith("paper: 324 runs.")
    assert [warning["message"] in printed for warning in plan["warnings"]] == [True] * 6


def test_optimizers_presets_and_workers_are_listed(remote):
    listing = remote("optimizers").out
    for name, kind in OPTIMIZERS.items():
        cells = map(re.escape, (name, kind.info.family, kind.info.memory, kind.info.cost_per_step))
        assert re.search(f"^{' +'.join(cells)}", listing, re.MULTILINE)
    assert "history_size" in remote("optimizers", "L-BFGS").out
    assert [line.split()[0] for line in remote("presets").out.splitlines()] == preset_names()
    copy = remote("presets", "paper").out.encode()
    assert remote("plan", "-", "--json", stdin=copy).json["total"] == 324
    assert remote("workers").out.count(" cpu ") == len(remote("workers", "--json").json)


@pytest.mark.parametrize("name", ["cost", "best-lr"])
def test_a_narrow_terminal_breaks_no_word_or_number(remote, grid, monkeypatch, name):
    whole = set(remote("summary", grid.id, name).out.replace("─", "").split())
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "50")
    narrow = re.sub(r"\x1b\[[\d;]*m", "", remote("summary", grid.id, name).out)
    assert max(map(len, narrow.splitlines())) <= 50
    assert set(narrow.replace("─", "").split()) == whole


def test_runs_are_overlaid_and_sweeps_found_from_the_command_and_the_client(remote, client, grid):
    runs = client.runs(grid, diverged=True, condition_number=10)
    drawn = client.overlay(runs, format="svg", y_range=(1, 1e9), title=None)
    ids = ",".join(map(str, runs["id"]))
    remote("overlay", ids, "y_range=1,1e9", "title=none", "--out", "curves.svg")
    assert Path("curves.svg").read_bytes() == drawn.content
    assert b"momentum" in drawn.content

    assert f"{grid.id} " in remote("list", "--name", "GRID", "--optimizer", "momentum").out
    assert "No sweep matches" in remote("list", "--name", "grid", "--state", "failed").err
    assert remote("schema").json == client.spec_schema()
    assert "Line 2, " in remote("plan", "-", stdin=b"optimizer: sgd\nseed: 0-2", status=2).err
