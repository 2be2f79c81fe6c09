"""A search follows from its stored results alone, so no fault changes its runs."""

import psutil
import pytest

from tests.support.lab import SMALL, kill_tree
from tests.support.programs import until

SPACE = {"name": "momentum", "lr": {"min": 1e-4, "max": 1, "scale": "log"}, "momentum": [0.5, 0.9]}
SEARCHES = {
    "tpe": {"optimizer": SPACE, "search": {"kind": "tune", "trials": 30, "sampler": "tpe"}},
    "critical_lr": {"search": {"kind": "critical_lr", "scan": 4, "precision": 1e-8}},
}
FIELDS = ("phase", "trial", "optimizer", "lr", "seed", "state")


def runs_of(stage, sweep):
    assert stage.wait(sweep)["state"] == "done"
    # A result's last digits depend on whether its run was in a cohort.
    return [[*map(run.get, FIELDS), f"{run['final_loss'] or 0:.6g}"] for run in stage.runs(sweep)]


def reach(stage, sweep, done):
    path = f"/v1/sweeps/{sweep}"
    assert not until(lambda: (now := stage.get(path))["counts"]["done"] >= done and now)["sealed"]


@pytest.mark.parametrize("kind", SEARCHES)
def test_killed_workers_a_restart_and_a_cancel_change_no_run(stage, kind):
    spec = SMALL | SEARCHES[kind] | {"batch_size": 8, "steps": 30, "reuse": False}
    calm = runs_of(stage, stage.submit(spec))

    sweep = stage.submit(spec)
    reach(stage, sweep, 2)
    for slot in stage.slots():
        psutil.Process(slot["pid"]).kill()
    reach(stage, sweep, 8)
    kill_tree(stage.server)
    stage.restore()
    assert runs_of(stage, sweep) == calm

    sweep = stage.submit(spec)
    reach(stage, sweep, 5)
    assert stage.http.post(f"/v1/sweeps/{sweep}/cancel").json()["state"] == "cancelled"
    stage.http.post(f"/v1/sweeps/{sweep}/retry")
    assert runs_of(stage, sweep) == calm


def test_a_small_sweep_does_not_wait_for_a_long_search(stage):
    search = {"kind": "tune", "trials": 10_000}
    long = stage.submit(SMALL | {"optimizer": SPACE, "search": search, "batch_size": 4})
    stage.run(SMALL | {"seed": [71, 72]})
    assert stage.http.post(f"/v1/sweeps/{long}/cancel").json()["counts"]["done"] < 5000
