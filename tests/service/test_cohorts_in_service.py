"""Runs that step together are still leased, fenced, cancelled and reused one by one."""

from collections import Counter
from contextlib import suppress

import psutil

from tests.service.stage import has_ended
from tests.support.lab import SMALL
from tests.support.programs import until

RATES = {"model": "logistic", "lr": {"min": 0.001, "max": 0.04, "count": 40}}


def test_a_grid_is_spread_over_the_slots_and_a_killed_cohort_goes_on_as_single_runs(stage):
    sweep = stage.play("many_steps", **RATES)
    doomed, _ = stage.actors(2)
    running = f"sweep_id = {sweep} AND state = 'running'"
    held = dict(stage.sql(f"SELECT worker_id, count(*) FROM runs WHERE {running} GROUP BY 1"))
    assert min(held.values()) >= 10
    (lost,) = (held[slot["id"]] for slot in stage.slots() if slot["pid"] == doomed.pid)
    doomed.kill()
    until(lambda: has_ended(doomed))
    assert Counter(stage.ending(sweep)) == {("done", 2, 0): lost, ("done", 1, 0): 40 - lost}
    assert {run["seconds_basis"] for run in stage.runs(sweep) if run["attempt"] == 2} == {
        "measured"
    }

    # Measured and projected seconds now lie side by side, and must split no row.
    (row,) = stage.get(f"/v1/sweeps/{sweep}/summaries/cost", rates="all")["rows"]
    assert (row["runs"], row["seconds_basis"]) == (40, "projected")
    assert stage.get(f"/v1/sweeps/{sweep}/summaries/effects", metric="seconds")["rows"]


def test_a_cancel_stops_a_cohort_and_a_retry_finishes_it(stage):
    sweep = stage.play("many_steps", **RATES)
    stage.actors(2)
    assert stage.http.post(f"/v1/sweeps/{sweep}/cancel").json()["counts"]["cancelled"] == 40
    until(lambda: len(stage.logged("run stopped", sweep_id=sweep)) == 2)
    stage.http.post(f"/v1/sweeps/{sweep}/retry")
    assert {(state, strikes) for state, _, strikes in stage.ending(sweep)} == {("done", 0)}


def test_each_run_of_a_cohort_is_reused_by_itself(stage):
    spec = SMALL | RATES | {"seed": 555}
    first = stage.run(spec)
    rates = [run["lr"] for run in stage.runs(first)]
    mixed = [rate for old in rates[::2] for rate in (old, old + 1)]
    for order in (mixed, mixed[::-1]):
        runs = stage.runs(stage.run(spec | {"lr": order}))
        assert [run["reused"] for run in runs] == [rate < 1 or order != mixed for rate in order]
    losses = {run["lr"]: run["final_loss"] for run in stage.runs(first)}
    assert all(run["final_loss"] == losses[run["lr"]] for run in runs if run["lr"] < 1)


def test_a_cohort_frozen_while_it_is_stored_blocks_nobody_for_long(stage):
    sweep = stage.play("freeze_while_finishing", **RATES)
    frozen = until(lambda: [one for one in stage.actors() if one.status() == psutil.STATUS_STOPPED])
    marked = stage.actors()
    assert {(state, strikes) for state, _, strikes in stage.ending(sweep)} == {("done", 0)}
    for slot in {*frozen, *marked}:
        with suppress(psutil.NoSuchProcess):
            slot.kill()


def test_a_cohort_that_outlasts_its_slice_breaks_up_for_another_sweep(stage):
    sweep = stage.play("many_steps", **RATES)
    stage.actors(2)
    assert stage.wait(stage.submit(SMALL | {"reuse": False}))["state"] == "done"
    assert "run_ids" in stage.logged("run gave way", sweep_id=sweep)[0]
    assert {(state, strikes) for state, _, strikes in stage.ending(sweep)} == {("done", 0)}
