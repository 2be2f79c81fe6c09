"""Workers that must refuse to serve, and the study on Celery."""

import json
import subprocess
from contextlib import closing

import pytest

from optsweep_core.domain.presets import preset_text
from optsweep_worker.local.gpus import try_gpus
from tests.service.stage import Stage
from tests.support.lab import COMMAND, Lab, environment
from tests.support.programs import Redis, until

UNKNOWN = "schema 9999, which this release does not know"


def refusal(env, *arguments):
    ended = subprocess.run([*COMMAND, *arguments], env=env, capture_output=True, text=True)
    assert ended.returncode != 0
    assert "Traceback" not in ended.stderr
    return " ".join(ended.stderr.split())


def test_a_worker_refuses_an_unknown_schema_while_running_and_at_start(tmp_path, settings):
    with Stage(tmp_path, 1, **settings) as stage:
        sweep = stage.play("many_steps")
        stage.actors()
        stage.sql("UPDATE alembic_version SET version_num = '9999' RETURNING version_num")
        assert UNKNOWN in until(lambda: stage.logged("schema refused"))[0]["error"]
        if stage.celery:
            assert stage.celery_workers[0].wait(60) == 1
            assert UNKNOWN in refusal(stage.env, "worker")
        else:
            until(lambda: any(UNKNOWN in line["event"] for line in stage.events()))
        assert stage.slots() == []
        assert stage.ledger(sweep) == [("pending", 1, 0)]


def test_a_worker_on_a_card_that_is_not_there_says_so(tmp_path, redis):
    device = f"cuda:{len(try_gpus())}"
    env = environment(tmp_path, broker_url=redis.url)
    assert f"--device: there is no {device}" in refusal(env, "worker", "--device", device)


@pytest.mark.usefixtures("redis")
def test_the_study_sent_with_curl_runs_on_two_celery_workers(tmp_path, postgres):
    (spec := tmp_path / "paper.yaml").write_text(preset_text("paper"))
    with (
        closing(Redis()) as broker,
        Lab(tmp_path, database_url=postgres.new_database(), broker_url=broker.url) as lab,
    ):
        curl = ["curl", "-sf", "--noproxy", "*", "--data-binary", f"@{spec}"]
        sweep = json.loads(subprocess.check_output([*curl, f"{lab.url}/v1/sweeps"]))["id"]
        assert lab.wait(sweep)["counts"]["done"] == 324
        assert lab.sql("SELECT count(DISTINCT worker), count(task_id) FROM traces") == [(2, 324)]
        ids = {(run["sweep_id"], run["id"]) for run in lab.runs(sweep)}

        def logged():
            done = [line for line in lab.events() if line["event"] == "run done"]
            return {
                (line["sweep_id"], run)
                for line in done
                for run in line.get("run_ids", [line["run_id"]])
            }

        until(lambda: logged() == ids, what="each run in the log")


def test_a_gpu_that_cannot_serve_is_logged_and_left_out(tmp_path):
    """Only the trial of GPUs loads this stand-in for torch, whose one card fails every kernel."""
    (tmp_path / "torch.py").write_text(
        "class cuda:\n    device_count = staticmethod(lambda: 1)\n"
        "def ones(*_, **__):\n    raise RuntimeError('CUDA error: no kernel image is available')"
    )
    with Lab(tmp_path, 1, env={"PYTHONPATH": str(tmp_path)}) as lab:
        (line,) = [line for line in lab.events() if line["event"] == "GPU left out"]
        assert (line["device"], "no kernel image" in line["reason"]) == ("cuda:0", True)
        assert [slot["device"] for slot in lab.slots()] == ["cpu"]
