import base64
import io
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from rich.console import Console

import optsweep
from optsweep import Conflict, Invalid, NotFound
from optsweep.terminal import progress_bar
from tests.support.lab import SMALL

EXAMPLES = Path(__file__).parents[2] / "examples"
UNSERVED = SMALL | {"hardware": "a machine that nobody has", "reuse": False}


def test_the_public_surface_is_small_and_all_there():
    assert set(dir(optsweep)) == {
        *("Client", "Figure", "Sweep", "local", "UserError", "Invalid", "NotFound", "Conflict"),
        *("TooLarge", "Unauthorized", "Forbidden", "Unavailable", "model", "Problem"),
    }
    assert all(callable(getattr(optsweep, name)) for name in optsweep.__all__)


def test_runs_are_a_typed_frame_of_what_the_api_pages(client, grid, lab):
    frame, paged = client.runs(grid), lab.runs(grid.id)
    assert frame["final_loss"].dtype == pl.Float64
    for column in ("id", "optimizer", "lr", "outcome", "final_loss"):
        assert frame[column].to_list() == [run[column] for run in paged]


@pytest.mark.parametrize(
    ("filters", "count"),
    [
        ({"lr": 1e-3}, 6),
        ({"lr": np.array([1e-3, 1])}, 12),
        ({"optimizer": ["sgd", "momentum(momentum=0.5)"], "condition_number": 10}, 4),
        ({"optimizer.momentum": 0.5}, 4),
        ({"batch_size": None, "rotate": True}, 12),
        ({"lr": None}, 0),
    ],
)
def test_filters_take_python_values(client, grid, filters, count):
    assert client.runs(grid, **filters).height == count


def test_an_empty_filter_never_passes_for_no_filter(client, grid):
    with pytest.raises(Invalid, match="lr: the list is empty"):
        client.runs(grid, lr=[])


def test_a_summary_is_a_frame(client, grid):
    rates = client.summary(grid, "divergence", by="lr")
    assert rates.select("lr", "divergence_rate").rows() == [(0.001, 0.0), (1.0, 1.0)]
    assert client.summary(grid, "divergence", by=[])["runs"].to_list() == [12]
    assert client.summary(grid, "final_loss", by=["optimizer", "lr"]).height == 6


def test_a_frame_that_is_empty_for_a_reason_warns(client, grid):
    with pytest.warns(UserWarning, match="No run matches"):
        assert client.summary(grid, "cost", lr=0.5).is_empty()


def test_a_figure_shows_in_a_notebook_and_saves(client, grid, tmp_path):
    figure = client.figure(grid, "divergence")
    data, _ = figure._repr_mimebundle_(include=None, exclude=None)
    assert base64.b64decode(data["image/png"]).startswith(b"\x89PNG")
    assert figure.save(tmp_path / "a.png").read_bytes() == figure.content
    with pytest.raises(Invalid, match="format='pdf'"):
        figure.save(tmp_path / "a.pdf")


def test_a_dict_may_hold_arrays_and_ranges(client):
    spec = SMALL | {"lr": np.logspace(-3, -1, 3), "seed": range(2), "steps": np.int64(5)}
    assert client.plan(spec).total == 6
    with pytest.raises(Invalid, match="cannot be written as JSON"):
        client.plan(SMALL | {"lr": object()})


def test_an_error_carries_the_servers_message_field_and_fix(client, lab):
    spec = SMALL | {"learning_rate": 0.1}
    problem = lab.http.post("/v1/sweeps", json=spec).json()
    with pytest.raises(Invalid) as refusal:
        client.submit(spec)
    error = refusal.value
    assert (str(error), error.field, error.fix) == tuple(
        map(problem.get, ("detail", "field", "fix"))
    )
    with pytest.raises(Invalid, match=r"^lr: nan"):
        client.submit(SMALL | {"lr": float("nan")})
    with pytest.raises(NotFound, match="no sweep 987654"):
        client.sweep(987654)


@pytest.mark.parametrize("name", ["..", "../sweeps/1", ""])
def test_a_name_never_leads_to_another_route(client, name):
    with pytest.raises(Invalid):
        client.delete_dataset(name)


def test_a_wait_that_times_out_leaves_the_sweep_and_says_why_it_is_stuck(client, capsys):
    sweep = client.submit(UNSERVED)
    with pytest.raises(TimeoutError):
        client.wait(sweep, timeout=0.3)
    assert capsys.readouterr().err.count("No live worker") == 1
    assert client.sweep(sweep).state == "pending"
    assert client.cancel(sweep).state == "cancelled"
    assert client.retry(sweep).state == "pending"
    client.delete(sweep)
    assert sweep.id not in [other.id for other in client.sweeps()]


def test_a_wait_is_one_long_request_and_not_a_poll(client, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("the client slept"))
    sweep = client.submit(SMALL | {"seed": range(20), "reuse": False})
    assert client.wait(sweep, progress=False).counts.done == 20


def test_pages_are_followed_to_the_limit(client, grid, monkeypatch):
    monkeypatch.setattr("optsweep.client.PAGE", 5)
    ids = client.runs(grid)["id"].to_list()
    assert [run.id for run in client.first_runs(grid, 11)] == ids[:11]
    assert [run.id for run in client.first_runs(grid, 99, sort="-id")] == ids[::-1]


def test_a_spec_uploads_its_file_and_warns_of_what_was_left_out(client):
    with pytest.warns(UserWarning, match="2 rows and 0 columns of beams.csv") as caught:
        sweep = client.submit(EXAMPLES / "beams.yaml")
    assert caught[0].filename == __file__
    assert client.dataset(sweep.spec["dataset"]).n_samples == 58
    with pytest.raises(Conflict):
        client.delete_dataset(sweep.spec["dataset"])


def test_a_misspelt_upload_option_is_named(client):
    with pytest.raises(Invalid, match="'exclude'"):
        client.upload(EXAMPLES / "beams.csv", "deflection_mm", exlude="material")


def test_a_terminal_gets_a_bar_that_is_written_over(grid):
    screen = Console(file=io.StringIO(), force_interactive=True, width=80)
    half = grid.counts.model_copy(update={"done": 6, "pending": 6})
    with progress_bar(screen) as show:
        show(grid.model_copy(update={"counts": half}))
        show(grid)
    _, first, last = screen.file.getvalue().split("\r")
    assert first.count("█") == first.count("░")
    assert "100%" in last
    assert len(last) > len(first)
