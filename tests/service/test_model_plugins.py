"""A user's model on a server: from a file or a package, on local workers and under Celery."""

import io
from pathlib import Path

import polars as pl
import psutil

from tests.service.stage import python_path
from tests.support.lab import SMALL, Lab

SOURCE = """
import optsweep, torch

@optsweep.model
def ridge(data, start: float = 0.0, broken: bool = False) -> optsweep.Problem:
    def loss(w, x, y):
        return (x @ (w[1:] if broken else w) - y).square().mean()

    first = torch.full((data.n_features,), start + {shift})
    return optsweep.Problem(start=first, loss=loss, metrics={{"size": lambda w, x, y: w.norm()}})
"""
MODELS = [{"name": "ridge", "broken": [False, True]}, "least_squares"]
SPEC = SMALL | {"model": MODELS, "lr": 0.01, "steps": 5, "validation": 0.2}


def test_a_file_serves_its_model_and_the_server_loads_no_torch(tmp_path, settings):
    (file := tmp_path / "mine.py").write_text(SOURCE.format(shift=0))
    with Lab(tmp_path / "lab", 1, plugins=[file], **settings) as lab:
        sweep = lab.run(SPEC)
        ours, broken, built_in = lab.runs(sweep)
        assert abs(ours["final_loss"] / built_in["final_loss"] - 1) < 1e-12
        assert (broken["state"], "mine.py, line 7" in broken["error"]) == ("failed", True)
        listed = {model["name"]: model for model in lab.get("/v1/models")}
        assert list(listed["ridge"]["options"]) == ["start", "broken"]

        export = pl.read_csv(io.BytesIO(lab.http.get(f"/v1/sweeps/{sweep}/runs.csv").content))
        assert export["validation_size"].to_list() == [ours["metrics"]["train_size"], None, None]
        assert export["validation_loss"][0] == ours["metrics"]["validation_loss"]
        for summary in lab.get("/v1/summaries"):
            assert lab.http.get(f"/v1/sweeps/{sweep}/summaries/{summary['name']}.svg").is_success
        assert "Validation size" in lab.http.get(f"/runs/{ours['id']}").text
        assert not [m for m in psutil.Process(lab.server.pid).memory_maps() if "torch" in m.path]

        assert lab.runs(lab.run(SPEC))[0]["reused"]
        file.write_text(SOURCE.format(shift=1))
        assert lab.runs(lab.run(SPEC))[0]["initial_loss"] != ours["initial_loss"]


def test_a_package_serves_its_model_through_an_entry_point(tmp_path):
    (info := Path(tmp_path, "site", "mine-1.0.dist-info")).mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[optsweep.models]\nridge = mine:ridge\n")
    (info.parent / "mine.py").write_text(SOURCE.format(shift=0))
    with Lab(tmp_path / "lab", 1, env={"PYTHONPATH": python_path(info.parent)}) as lab:
        assert [run["state"] for run in lab.runs(lab.run(SPEC))] == ["done", "failed", "done"]
