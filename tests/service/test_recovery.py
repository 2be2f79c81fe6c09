"""Slots that die, freeze or fall silent."""

import time

import psutil

from tests.service.stage import LEASE, Stage, has_ended
from tests.support.lab import SMALL, kill_tree, tree
from tests.support.programs import until

STALE = "result discarded: the run is no longer ours"


def frozen(stage):
    (slot,) = stage.actors()
    until(lambda: slot.status() == psutil.STATUS_STOPPED)
    return slot


def test_four_workers_store_each_cell_of_a_grid_once(tmp_path, settings):
    grid = {"optimizer": ["sgd", "adam"], "lr": [0.001, 0.01], "condition_number": [2, 10]}
    with Stage(tmp_path, 4, **settings) as stage:
        # All four are held, and then set on the grid at the same moment.
        stage.play(*["many_steps"] * 4)
        assert len({slot.pid for slot in stage.actors(4)}) == 4
        sweep = stage.submit(SMALL | grid | {"seed": 99})
        assert stage.ending(sweep) == [("done", 1, 0)] * 8
        assert len({tuple(run[name] for name in grid) for run in stage.runs(sweep)}) == 8


def test_a_killed_slot_is_replaced_and_its_run_done_again(stage):
    sweep = stage.play("many_steps")
    (slot,) = stage.actors()
    slot.kill()
    assert stage.ending(sweep) == [("done", 2, 1)]
    (row,) = stage.get(f"/v1/sweeps/{sweep}/summaries/divergence")["rows"]
    assert (row["runs"], row["diverged"]) == (1, 0)
    assert stage.logged("run recovered", sweep_id=sweep, run_id=stage.runs(sweep)[0]["id"])
    until(lambda: len({live["pid"] for live in stage.slots()} - {slot.pid}) == 2)


def test_runs_outlive_the_killing_of_every_worker_with_its_children(stage):
    sweep = stage.play("many_steps", "many_steps", None)
    stage.actors(2)
    for parent in stage.parents():
        kill_tree(parent)
    stage.restore()
    assert sorted(stage.ending(sweep)) == [("done", 1, 0), ("done", 2, 1), ("done", 2, 1)]


def test_no_slot_outlives_a_celery_worker_that_is_killed(servers, stage):
    sweep = stage.play("many_steps")
    (slot,) = stage.actors()
    (parent,) = [parent for parent in stage.parents() if parent.pid == slot.ppid()]
    processes = tree(parent)
    parent.kill()
    parent.wait()
    until(lambda: all(map(has_ended, processes)), what="every process to end")
    assert stage.ending(sweep) == [("done", 2, 1)]


def test_a_step_that_outlasts_the_lease_keeps_it(stage):
    sweep = stage.play("one_step", "one_step_holding_the_gil")
    stage.actors(2)
    time.sleep(2.5 * LEASE)
    assert [slot["sweep_id"] for slot in stage.slots()] == [sweep, sweep]
    assert stage.ending(sweep) == [("done", 1, 0)] * 2


def test_a_frozen_workers_late_result_is_refused(stage):
    sweep = stage.play("freeze_before_finishing")
    slot = frozen(stage)
    assert stage.ending(sweep) == [("done", 2, 1)]
    path = f"/v1/runs/{stage.runs(sweep)[0]['id']}"
    stored = stage.get(path)

    slot.resume()
    until(lambda: stage.logged(STALE, sweep_id=sweep, attempt=1))
    assert stage.get(path) == stored
    assert stage.ledger(sweep) == [("done", 2, 1)]
    stage.play("many_steps", "many_steps")
    assert slot in stage.actors(2)


def test_a_worker_frozen_inside_a_transaction_blocks_nobody_for_long(stage):
    sweep = stage.play("freeze_while_finishing")
    slot = frozen(stage)
    assert stage.ending(sweep) == [("done", 2, 1)]
    if stage.celery:  # PostgreSQL ends the transaction. SQLite's lock dies only with its holder.
        slot.resume()
        until(lambda: stage.logged(STALE, sweep_id=sweep))
    else:
        assert has_ended(slot)
    assert stage.ledger(sweep) == [("done", 2, 1)]


def test_a_run_that_kills_its_worker_fails_after_three_attempts(stage):
    sweep = stage.play("die", None, None)
    assert stage.ending(sweep) == [("failed", 3, 3), ("done", 1, 0), ("done", 1, 0)]
    assert stage.wait(sweep)["state"] == "failed"
    assert "Gave up after 3 attempts" in stage.runs(sweep)[0]["error"]
    assert "killed" in stage.runs(sweep)[0]["error"]
