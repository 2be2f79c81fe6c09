"""Long runs show their curves, give way, and go on after any stop."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.lab import SMALL, Lab, kill_tree
from tests.support.programs import until

ROWS = {"n_samples": 50_000, "n_features": 40, "engine": "rows", "lr": 1e-5, "optimizer": "adam"}
ENDLESS = SMALL | ROWS | {"steps": 1e6}
QUICKLY = {"checkpoint_seconds": 0.2, "slice_seconds": 0.3, "lease_seconds": 3}
JOB = Path(__file__).parents[2] / "examples" / "worker.sbatch"


@pytest.fixture(scope="module")
def one_slot(backend, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("long"), 1, **backend.settings(queue=2), **QUICKLY) as lab:
        yield lab


def saved_trace(lab, run_id, longer_than=0):
    def grown():
        trace = lab.get(f"/v1/runs/{run_id}")["trace"]
        return trace and trace["step"][-1] > longer_than and trace

    return until(grown, what="a saved trace")


def logged(lab, event, run_id):
    return [line for line in lab.events() if (line["event"], line.get("run_id")) == (event, run_id)]


def test_an_endless_run_shows_its_curve_and_gives_way_at_no_charge(one_slot):
    lab = one_slot
    long = lab.submit(ENDLESS | {"seed": [1, 2]})
    first, second = (run["id"] for run in lab.runs(long))
    early = saved_trace(lab, first)
    assert "so far" in lab.http.get(f"/runs/{first}").text
    assert "Unfinished" in lab.http.get(f"/v1/runs/{first}/trace.svg").text
    for turn in range(4):
        assert lab.wait(lab.submit(SMALL | {"seed": turn, "reuse": False}))["state"] == "done"
        until(lambda count=turn: len(logged(lab, "run resumed", first)) > count)
    later = saved_trace(lab, first, early["step"][-1])
    assert later["loss"][:3] == early["loss"][:3]
    assert later["seconds"] == sorted(later["seconds"])
    assert lab.get(f"/v1/runs/{second}")["attempt"] == 0
    assert lab.sql(f"SELECT max(strikes) FROM runs WHERE sweep_id = {long}") == [(0,)]

    lab.http.post(f"/v1/sweeps/{long}/cancel")
    assert lab.get(f"/v1/runs/{first}")["trace"] is None
    assert lab.sql("SELECT count(*) FROM snapshots") == [(0,)]


def test_a_run_outlives_a_kill_and_a_stop_and_ends_as_an_undisturbed_one(one_slot):
    lab, spec = one_slot, SMALL | ROWS | {"steps": 40, "batch_size": 8}
    sweep = lab.submit(spec)
    (run,) = (run["id"] for run in lab.runs(sweep))
    until(lambda: logged(lab, "run saved", run))
    psutil.Process(lab.slots()[0]["pid"]).kill()
    until(lambda: logged(lab, "run resumed", run))
    parent = lab.celery_workers[-1] if lab.celery else lab.server
    parent.terminate()
    assert parent.wait(60) == 0
    lab.start_worker() if lab.celery else lab.start_server()
    lab.wait(sweep)

    found, calm = (lab.get(f"/v1/runs/{i}") for i in (run, lab.runs(lab.run(spec))[0]["id"]))
    assert len(logged(lab, "run resumed", run)) == 2
    for one in (found, calm):
        del one["trace"]["seconds"]
    names = "trace", "final_loss", "gradient_evaluations", "hardware", "parameter_error"
    assert [found[name] for name in names] == [calm[name] for name in names]
    assert lab.sql(f"SELECT strikes FROM runs WHERE id = {run}") == [(1,)]
    assert lab.sql("SELECT count(*) FROM snapshots") == [(0,)]


def test_a_slurm_job_keeps_to_its_allocation_saves_on_the_signal_and_ends_when_idle(
    tmp_path, servers
):
    with Lab(tmp_path, 0, **servers.settings(queue=3), slice_seconds=1000) as lab:
        (tmp_path / "settings").write_text("export OPTSWEEP_HARDWARE=cluster\n")
        env = lab.env | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "OPTSWEEP_ENV_FILE": str(tmp_path / "settings"),
            "SLURM_CPUS_PER_TASK": "1",
            "SLURM_MEM_PER_NODE": "4096",
            "CELERY_BROKER_URL": f"filesystem://{tmp_path}",
        }
        long, jobs = lab.submit(ENDLESS), []

        def start(*words):
            with lab.log.open("ab") as log:
                jobs.append(subprocess.Popen(["bash", JOB, *words], env=env, stderr=log))
            return jobs[-1]

        try:
            job = start("--exit-when-idle", "1")
            (slot,) = until(lambda: [slot for slot in lab.slots() if slot["run_id"]])
            assert (slot["hardware"], slot["memory_bytes"]) == ("cluster", 2560 * 2**20)
            short = lab.submit(SMALL)
            waiting = until(lambda: (s := lab.get(f"/v1/sweeps/{short}"))["blocked"] and s)
            assert (waiting["waits_for"], f"sweep {long}" in waiting["blocked"]) == ("slot", True)
            with pytest.raises(subprocess.TimeoutExpired):
                job.wait(3)
            job.send_signal(signal.SIGUSR1)
            assert job.wait(60) == 0
            run = lab.get(f"/v1/runs/{slot['run_id']}")
            assert (run["state"], len(run["trace"]["loss"]) > 1) == ("pending", True)

            lab.http.delete(f"/v1/sweeps/{long}")
            assert start("--exit-when-idle", "1").wait(60) == 0
            assert lab.get(f"/v1/sweeps/{short}")["state"] == "done"
        finally:
            for job in jobs:
                if job.poll() is None:
                    kill_tree(job)
