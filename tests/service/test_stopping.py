"""Runs that are stopped: by a signal to their worker, by their owner or by the deadline."""

import os
import signal
from contextlib import suppress

import psutil
import pytest

from tests.service.stage import Stage, has_ended
from tests.support.lab import SMALL, tree
from tests.support.programs import until


def terminate_parent(parent):
    parent.terminate()


def terminate_every_process(parent):
    for process in tree(parent):
        with suppress(psutil.NoSuchProcess):
            process.terminate()


def press_ctrl_c(parent):
    """A terminal signals the whole process group, which here would include the tests."""
    group = os.getpgid(parent.pid)
    for process in [process for process in tree(parent) if os.getpgid(process.pid) == group]:
        process.send_signal(signal.SIGINT)


@pytest.mark.parametrize(
    ("stop", "script"),
    [
        (terminate_parent, "one_step_holding_the_gil"),
        (terminate_every_process, "one_step"),
        (press_ctrl_c, "many_steps"),
    ],
)
def test_a_graceful_stop_hands_runs_back_uncharged_and_leaves_no_process(stage, stop, script):
    sweep = stage.play("many_steps", script)
    stage.actors(2)
    parents = stage.parents()
    processes = [process for parent in parents for process in tree(parent)]
    for parent in parents:
        stop(parent)
    assert {parent.wait(60) for parent in parents} == {0}
    until(lambda: all(map(has_ended, processes)), what="every process to end")
    runs = stage.sql(f"SELECT state, strikes FROM runs WHERE sweep_id = {sweep}")
    assert runs == [("pending", 0)] * 2
    if stage.celery:
        assert stage.slots() == []
    stage.restore()
    assert [(state, strikes) for state, _, strikes in stage.ending(sweep)] == [("done", 0)] * 2


def test_cancelling_stops_a_running_run_and_keeps_its_slot(stage):
    hours = {"n_samples": 1e5, "n_features": 50, "engine": "rows", "steps": 1e6}
    sweep = stage.submit(SMALL | hours)
    (slot,) = until(lambda: [slot for slot in stage.slots() if slot["sweep_id"] == sweep])
    assert stage.http.post(f"/v1/sweeps/{sweep}/cancel").is_success
    until(lambda: stage.logged("run stopped", sweep_id=sweep, run_id=slot["run_id"]))
    assert stage.ledger(sweep) == [("cancelled", 1, 0)]
    assert slot["id"] in [live["id"] for live in stage.slots()]


def test_a_run_fails_at_its_deadline_even_if_its_step_never_returns(tmp_path, settings):
    with Stage(tmp_path, 3, max_run_seconds=2, lease_seconds=2, **settings) as stage:
        sweep = stage.play("many_steps", "one_step", "one_step_holding_the_gil")
        slots = stage.actors(3)
        stage.wait(sweep)
        assert all("passed its deadline" in run["error"] for run in stage.runs(sweep))
        until(lambda: sum(map(has_ended, slots)) == 2, what="the stuck slots to be ended")
        assert [row[:2] for row in stage.ledger(sweep)] == [("failed", 1)] * 3
        assert len(stage.logged("run stopped", sweep_id=sweep)) == 1
