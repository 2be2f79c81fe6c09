"""Cancels, retries and deletes sweeps, in chunks that keep every transaction short."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, case, select, update

from optsweep_core.domain.runs.records import RunState
from optsweep_core.storage.chunks import chunks
from optsweep_core.storage.database import Database, Now
from optsweep_core.storage.tables import (
    ARRIVING,
    IS_LISTED,
    LEAVING,
    OPEN,
    SUSPENDED,
    dataset_uses,
    definitions,
    in_state,
    running_in,
    runs,
    snapshots,
    sweeps,
    variants,
)
from optsweep_core.version import code_version

CHUNK = 5000
COUNTERS = ("done", "failed", "cancelled", "reused")

_counts = {name: sweeps.c[name] + bindparam(f"more_{name}") for name in COUNTERS}
_all_runs_ended = _counts["done"] + _counts["failed"] + _counts["cancelled"] == sweeps.c.total
_ended = _all_runs_ended & (sweeps.c.admission != OPEN)
TALLY = (
    update(sweeps)
    .where(sweeps.c.id == bindparam("sweep"))
    .values(**_counts, revision=sweeps.c.revision + 1, finished_at=case((_ended, Now())))
)


def tally(connection: Connection, sweep_id: int, **changes: int) -> None:
    """Move the sweep's counters, in the transaction that moved its runs, and after them."""
    connection.execute(TALLY, tally_values(sweep_id, **changes))


def tally_values(sweep_id: int, **changes: int) -> dict[str, int]:
    return {"sweep": sweep_id} | {f"more_{name}": changes.get(name, 0) for name in COUNTERS}


def cancel(db: Database, sweep_id: int) -> None:
    """A worker finds that it no longer holds its run, and stops at the next step."""
    db.tend_disk()
    _change_admission(db, sweep_id, OPEN, SUSPENDED)
    unfinished = runs.c.state.in_([RunState.PENDING, RunState.RUNNING])
    for chunk in _chunks(db, sweep_id):
        with db.transaction() as connection:
            ended = update(runs).where(chunk, unfinished)
            result = connection.execute(ended.values(state=RunState.CANCELLED, finished_at=Now()))
            if result.rowcount:
                tally(connection, sweep_id, cancelled=result.rowcount)
    with db.connect() as connection:
        connection.execute(snapshots.delete().where(snapshots.c.sweep_id == sweep_id))


def retry(db: Database, sweep_id: int) -> None:
    afresh: dict[str, Any] = {"error": None, "finished_at": None, "hardware": None, "strikes": 0}
    with db.connect() as connection:
        this = update(sweeps).where(sweeps.c.id == sweep_id)
        connection.execute(this.values(code_version=code_version()))
    for chunk in _chunks(db, sweep_id):
        with db.transaction() as connection:
            changes = {}
            for state in (RunState.FAILED, RunState.CANCELLED):
                again = update(runs).where(chunk, in_state(state))
                result = connection.execute(again.values(state=RunState.PENDING, **afresh))
                changes[state.value] = -result.rowcount
            if any(changes.values()):
                tally(connection, sweep_id, **changes)
    # Only now, or the search would take the cancelled runs for the end of its round.
    _change_admission(db, sweep_id, SUSPENDED, OPEN)


def _change_admission(db: Database, sweep_id: int, old: str, new: str) -> None:
    this = update(sweeps).where(sweeps.c.id == sweep_id, sweeps.c.admission == old)
    with db.transaction() as connection:
        if connection.execute(this.values(admission=new)).rowcount:
            tally(connection, sweep_id)


def adopt_unfinished(db: Database) -> None:
    """After an upgrade, let the new workers finish the sweeps that the old ones began."""
    unfinished = update(sweeps).where(sweeps.c.finished_at.is_(None))
    with db.connect() as connection:
        connection.execute(unfinished.values(code_version=code_version()))


def delete(db: Database, sweep_id: int) -> None:
    """The sweep is gone at once for every reader. `purge` then frees its rows."""
    db.tend_disk()
    running = update(runs).where(running_in(sweep_id))
    this = update(sweeps).where(sweeps.c.id == sweep_id)
    with db.transaction() as connection:
        connection.execute(running.values(state=RunState.CANCELLED))
        connection.execute(this.values(visibility=LEAVING, idempotency_key=None))
        connection.execute(dataset_uses.delete().where(dataset_uses.c.sweep_id == sweep_id))


def purge(db: Database, stalled_seconds: float) -> bool:
    """Free one chunk of a deleted sweep, or of one whose submission died. False if none is left."""
    stalled = (sweeps.c.visibility == ARRIVING) & (sweeps.c.touched_at < Now() - stalled_seconds)
    doomed = (sweeps.c.visibility == LEAVING) | stalled
    with db.connect() as connection:
        sweep_id = connection.scalar(select(sweeps.c.id).where(~IS_LISTED, doomed).limit(1))
        if sweep_id is None:
            return False
        this = update(sweeps).where(sweeps.c.id == sweep_id, doomed)
        if not connection.execute(this.values(visibility=LEAVING)).rowcount:
            return True
        some = select(runs.c.id).where(runs.c.sweep_id == sweep_id).limit(CHUNK // 5)
        if connection.execute(runs.delete().where(runs.c.id.in_(some))).rowcount:
            return True
    with db.transaction() as connection:
        for table in (dataset_uses, definitions, variants):
            connection.execute(table.delete().where(table.c.sweep_id == sweep_id))
        connection.execute(sweeps.delete().where(sweeps.c.id == sweep_id))
    return True


def _chunks(db: Database, sweep_id: int) -> list[ColumnElement[bool]]:
    with db.connect() as connection:
        return list(chunks(connection, sweep_id, CHUNK))
