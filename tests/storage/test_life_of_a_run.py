import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from optsweep_core.domain.errors import NotFound
from optsweep_core.planning.lanes import Round
from optsweep_core.storage import attempts, control, sweeps, tables
from optsweep_core.storage.run_details import get_run
from optsweep_core.storage.selection import Selection
from tests.support.stored import accept, claimer, record


def seeds(count):
    return {"min": 1, "max": count}


def finish(db, claim, **result):
    return attempts.finish(db, [attempts.Ending(claim, record(**result))])


def stored(db, table):
    with db.connect() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def test_racing_workers_take_each_run_once(db):
    sweep_id = accept(db, seed=seeds(40), lr=[0.1, 0.2, 0.3, 0.4, 0.5])

    def work(_):
        take, taken, after = claimer(db, sweep_id), [], None
        while claim := take(after):
            assert finish(db, claim)
            taken.append(claim.ordinal)
            after = claim
        return taken

    with ThreadPoolExecutor(8) as threads:
        taken = [ordinal for some in threads.map(work, range(8)) for ordinal in some]
    assert sorted(taken) == list(range(200))
    sweep = sweeps.get(db, sweep_id)
    assert (sweep.state, sweep.counts.done, stored(db, tables.traces)) == ("done", 200, 200)


def test_slots_keep_to_their_own_problems_until_none_is_left(db):
    take = claimer(db, accept(db, seed=seeds(2), lr=[0.1, 0.2, 0.3]))
    first, second = take(), take()
    taken = [first, second, third := take(second), fourth := take(third), take(fourth), take(first)]
    assert [claim.ordinal for claim in taken] == [0, 3, 4, 5, 1, 2]


def test_a_stale_attempt_can_change_nothing(db):
    sweep_id = accept(db)
    stale = claimer(db, sweep_id, lease_seconds=-1)()
    attempts.recover_expired(db, 3)
    fresh = claimer(db, sweep_id)()

    assert not finish(db, stale, final_loss=1)
    attempts.fail(db, stale, "late")
    attempts.hand_back(db, [stale])
    assert finish(db, fresh, final_loss=2)
    assert not finish(db, fresh, final_loss=3)
    assert get_run(db, fresh.run_id).final_loss == 2
    assert sweeps.get(db, sweep_id).counts.done == 1


def test_the_third_lost_lease_fails_a_run_and_handing_back_is_free(db):
    sweep_id = accept(db)
    take = claimer(db, sweep_id, lease_seconds=-1)
    for _ in range(5):
        attempts.hand_back(db, [take()])
    states = []
    for _ in range(3):
        claim = take()
        attempts.recover_expired(db, 3)
        states.append(get_run(db, claim.run_id).state)
    assert states == ["pending", "pending", "failed"]
    assert "3 attempts" in get_run(db, claim.run_id).error
    assert sweeps.get(db, sweep_id).state == "failed"


def test_an_attempt_from_before_a_cancel_cannot_finish_the_retried_run(db):
    sweep_id = accept(db)
    take = claimer(db, sweep_id)
    old = take()
    control.cancel(db, sweep_id)
    control.retry(db, sweep_id)
    new = take()
    assert (finish(db, old), finish(db, new)) == (False, True)


def test_cancel_and_retry_cover_every_chunk_and_keep_results(db, monkeypatch):
    monkeypatch.setattr(control, "CHUNK", 7)
    sweep_id = accept(db, seed=seeds(30))
    take = claimer(db, sweep_id)
    finish(db, take())
    attempts.fail(db, take(), "a NUL \0 and half a pair \ud800")
    take()

    control.cancel(db, sweep_id)
    sweep = sweeps.get(db, sweep_id)
    assert (sweep.state, sweep.ended) == ("cancelled", True)
    assert list(sweep.counts.model_dump().values()) == [0, 0, 1, 1, 28]
    control.retry(db, sweep_id)
    sweep = sweeps.get(db, sweep_id)
    assert (sweep.ended, sweep.counts.pending, sweep.counts.done) == (False, 29, 1)


def test_numbers_that_are_not_finite_are_stored_as_null(db):
    claim = claimer(db, accept(db))()
    finish(db, claim, final_loss=math.inf, oscillation=math.nan, initial_loss=1e308)
    run = get_run(db, claim.run_id)
    assert (run.final_loss, run.oscillation, run.initial_loss) == (None, None, 1e308)


def test_a_submission_that_dies_is_never_seen_and_is_cleared_away(db, monkeypatch):
    monkeypatch.setattr(control, "CHUNK", 5)

    def die_late(_, grid_number, shared):
        assert shared["seed"] < 18, "the server died"
        return [[0]]

    monkeypatch.setattr(Round, "lanes_of", die_late)
    with pytest.raises(AssertionError, match="died"):
        accept(db, seed=seeds(20))
    assert (sweeps.page(db, 10, None).items, stored(db, tables.runs)) == ([], 15)
    assert not control.purge(db, stalled_seconds=60)
    while control.purge(db, stalled_seconds=-1):
        pass
    assert (stored(db, tables.runs), stored(db, tables.sweeps)) == (0, 0)


def test_racing_submissions_with_one_key_make_one_sweep(db):
    with ThreadPoolExecutor(6) as threads:
        ids = set(threads.map(lambda _: accept(db, key="k", seed=seeds(50)), range(6)))
    assert ids == {sweep.id for sweep in sweeps.page(db, 10, None).items}
    assert len(ids) == 1


def test_a_deleted_sweep_frees_its_rows_and_its_id_is_never_used_again(db):
    sweep_id = accept(db, seed=seeds(3))
    take = claimer(db, sweep_id)
    finish(db, take())
    running = take()
    control.delete(db, sweep_id)
    assert not attempts.is_any_held(db, [running])
    with pytest.raises(NotFound):
        get_run(db, running.run_id)
    while control.purge(db, 60):
        pass
    assert (stored(db, tables.runs), stored(db, tables.traces)) == (0, 0)
    assert accept(db) > sweep_id


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_reading_a_sweep_does_not_read_its_runs(db):
    small, large = accept(db, seed=seeds(2)), accept(db, seed=seeds(2000))

    def instructions(sweep_id):
        steps = []
        with db.connect() as connection:
            connection.connection.set_progress_handler(lambda: steps.append(1), 1)
            sweeps.read(connection, sweep_id)
        return len(steps)

    assert instructions(large) < 2 * instructions(small)


def test_a_snapshot_does_not_see_runs_that_finish_meanwhile(db):
    sweep_id = accept(db, seed=seeds(2))
    take = claimer(db, sweep_id)
    finish(db, take())
    with db.snapshot() as connection:
        selection = Selection(connection, sweep_id, {})
        finish(db, take())
        assert selection.frame(["seed", "rotate"]).rows() == [(1, True)]
        assert (
            selection.counts.done == len(list(selection.traces(selection.frame(["id"])["id"]))) == 1
        )
