"""Snapshots in the database, and the slot's rules for taking and using them."""

import time

import pytest

from optsweep_core.interrupts import Stopped
from optsweep_core.storage import attempts, claims, control, snapshots
from optsweep_core.storage.run_details import get_run
from optsweep_core.storage.snapshots import Origin
from optsweep_core.training.snapshots.saver import Saved
from optsweep_worker.slots.plugin_watch import PluginWatch
from optsweep_worker.slots.saving import Saving, SavingTerms
from tests.support.stored import accept, claimer, record

VERSIONS = {"optsweep": "one"}
ORIGIN = Origin(VERSIONS, {}, ["old chip"], 50.0)


def save(db, claim, content=b"state", origin=ORIGIN):
    return snapshots.save(db, claim, record().trace, origin, content, None)


def saving(db, settings, claim, versions=VERSIONS, owes_time=False):
    terms = SavingTerms(
        db, settings, "new chip", lambda call: call(), lambda: 2**30, lambda: owes_time
    )
    return Saving(terms, claim, versions, None)


def test_only_the_latest_attempt_can_save(db):
    take = claimer(db, accept(db))
    stale = take()
    assert save(db, stale)
    attempts.hand_back(db, [stale])
    assert not save(db, stale, b"late")
    latest = take()
    assert not save(db, stale, b"late")
    assert save(db, latest, None)
    assert snapshots.load(db, latest) == (ORIGIN, b"state")
    assert len(get_run(db, latest.run_id).trace.loss) == 51


@pytest.mark.parametrize(
    "end",
    [
        lambda db, one: attempts.finish(db, [attempts.Ending(one, record())], has_snapshot=True),
        lambda db, one: attempts.fail(db, one, "it raised"),
        lambda db, one: attempts.recover_from(db, "w", 1, "it died"),
        lambda db, one: control.cancel(db, one.sweep.id),
        lambda db, one: (control.delete(db, one.sweep.id), control.purge(db, 0)),
    ],
    ids=["done", "failed", "lost", "cancelled", "deleted"],
)
def test_every_end_deletes_the_snapshot(db, end):
    save(db, claim := claimer(db, accept(db))())
    end(db, claim)
    assert snapshots.load(db, claim) is None


def test_a_saved_run_is_taken_before_a_new_one(db):
    take = claimer(db, accept(db, seed=[1, 2, 3]))
    save(db, first := take())
    second = take()
    attempts.hand_back(db, [first])
    again = claims.claim(db, first.sweep, 0, claims.Terms("w", 30, 60), after=second, resume=True)
    assert (again.run_id, again.attempt) == (first.run_id, 2)


def test_a_snapshot_serves_only_its_own_code_and_counts_toward_the_deadline(db, settings, tmp_path):
    take = claimer(db, accept(db), run_seconds=40, lease_seconds=100)
    (file := tmp_path / "settings.json").write_text("1")
    watch = PluginWatch(enabled=False)
    watch._remember(file)
    save(db, claim := take(), origin=ORIGIN._replace(files=watch.digests()))
    attempts.hand_back(db, [claim])
    claim = take()
    assert saving(db, settings, claim, {"optsweep": "two"}).earlier_snapshot() is None
    resumed = saving(db, settings, claim)
    assert (resumed.earlier_snapshot(), resumed.hardware) == (b"state", ["new chip", "old chip"])
    file.write_text("22")
    assert saving(db, settings, claim).earlier_snapshot() is None
    resumed.note_start(0.1)
    assert "deadline" in attempts.fail_overdue(db)[0].error


def test_a_dear_save_is_paid_for_before_the_next(db, settings):
    depot, now = saving(db, settings, claimer(db, accept(db))()), time.monotonic()
    depot.note_start(None)
    depot.tick(now + 59, owes_time=False)
    assert not depot.wanted
    depot.keep(Saved(record().trace, b"state", None, since=now - 10))
    depot.tick(now + 200, owes_time=False)
    assert not depot.wanted
    depot.tick(now + 400, owes_time=False)
    assert depot.wanted


def test_a_run_that_cannot_be_saved_keeps_its_slot(db, settings):
    hasty, claim = settings.model_copy(update={"slice_seconds": 1e-9}), claimer(db, accept(db))()
    depot = saving(db, hasty, claim, owes_time=True)
    depot.note_start(None)
    depot.keep(Saved(record().trace, None, "it is too large", time.monotonic()))
    assert get_run(db, claim.run_id).not_saved == "it is too large"
    with pytest.raises(Stopped):
        depot.keep(Saved(record().trace, b"state", None, time.monotonic()))
