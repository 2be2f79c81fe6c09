"""How an attempt goes on and ends. Each write is fenced: it holds only for the latest attempt."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Text,
    bindparam,
    cast,
    func,
    insert,
    literal_column,
    select,
    update,
)

from optsweep_core.domain.runs.records import Result, RunState
from optsweep_core.domain.values import CONTROL
from optsweep_core.linalg.arrays import Array
from optsweep_core.storage.claims import Claim
from optsweep_core.storage.control import TALLY, tally, tally_values
from optsweep_core.storage.database import Database, Now
from optsweep_core.storage.encoding import decode_fields, decode_trace, encode_result, encode_trace
from optsweep_core.storage.tables import in_state, running_in, runs, snapshots, traces

RESULT_NAMES = tuple(Result.model_fields)
LONGEST_ERROR = 8000

HELD = (
    (runs.c.id == bindparam("run"))
    & (runs.c.attempt == bindparam("fence"))
    & in_state(RunState.RUNNING)
)
CHANGE = update(runs).where(HELD)
END = CHANGE.values(finished_at=Now())
DONE = END.values(state=literal_column(f"'{RunState.DONE}'"))
RENEW = CHANGE.values(lease_until=Now() + bindparam("lease_seconds"))
HAND_BACK = CHANGE.values(state=RunState.PENDING.value)
RUNNING = (
    select(runs.c.id, runs.c.attempt)
    .where(
        running_in(bindparam("sweep")),
        runs.c.ordinal.between(bindparam("first"), bindparam("last")),
    )
    .order_by(runs.c.ordinal)
)
LOCKED = RUNNING.with_for_update()
ADD_TRACE = insert(traces)
DROP_SNAPSHOT = snapshots.delete().where(snapshots.c.run_id == bindparam("run"))
EARLIER = (
    select(runs.c.hardware, traces.c.worker, traces.c.threads, cast(traces.c.versions, Text))
    .add_columns(*traces.c["task_id", "column_names", "points"], *runs.c[RESULT_NAMES])
    .join(traces)
    .where(runs.c.result_key == bindparam("key"))
    .where(runs.c.hardware == func.coalesce(bindparam("label", type_=Text), runs.c.hardware))
    .limit(1)
)


@dataclass(frozen=True)
class StoredResult:
    """All that is stored of a done run."""

    result: Result
    hardware: str
    worker: str
    threads: int
    versions: dict[str, str]
    task_id: str | None
    trace: Array


class Ending(NamedTuple):
    claim: Claim
    record: StoredResult
    key: bytes | None = None
    reused: bool = False


@dataclass(frozen=True)
class Recovery:
    run_id: int
    sweep_id: int
    error: str | None


def fence(claim: Claim) -> dict[str, int]:
    return {"run": claim.run_id, "fence": claim.attempt}


def _still_held(
    db: Database, cursor: Any, claims: Sequence[Claim], statement: Any = RUNNING
) -> set[int]:
    """The runs of these claims, which are of one sweep and in its order, that are not lost."""
    span = {"sweep": claims[0].sweep.id, "first": claims[0].ordinal, "last": claims[-1].ordinal}
    latest = dict(db.direct.execute(cursor, statement, span).fetchall())
    return {claim.run_id for claim in claims if latest.get(claim.run_id) == claim.attempt}


def renew(db: Database, claims: Sequence[Claim], lease_seconds: float) -> None:
    with db.direct.transaction() as cursor:
        db.direct.execute_many(
            cursor, RENEW, [fence(one) | {"lease_seconds": lease_seconds} for one in claims]
        )


def is_any_held(db: Database, claims: Sequence[Claim]) -> bool:
    """False once each run is cancelled, deleted, past its deadline or given to another."""
    with db.direct.cursor() as cursor:
        return bool(_still_held(db, cursor, claims))


def hand_back(db: Database, claims: Sequence[Claim]) -> None:
    """Return the runs to pending, at no charge to them."""
    with db.direct.transaction() as cursor:
        db.direct.execute_many(cursor, HAND_BACK, list(map(fence, claims)))


def hand_back_all(db: Database, worker_id: str) -> None:
    """The same for a slot that cannot say which run it holds."""
    held = update(runs).where(runs.c.worker_id == worker_id, in_state(RunState.RUNNING))
    with db.connect() as connection:
        connection.execute(held.values(state=RunState.PENDING))


def find_record(db: Database, key: bytes, hardware: str | None) -> StoredResult | None:
    with db.direct.cursor() as cursor:
        rows = db.direct.execute(cursor, EARLIER, {"key": key, "label": hardware}).fetchall()
    if not rows:
        return None
    hardware, worker, threads, versions, task_id, names, points, *fields = rows[0]
    result = Result.model_validate(decode_fields(dict(zip(RESULT_NAMES, fields, strict=True))))
    trace = decode_trace(names, points)
    return StoredResult(
        result, str(hardware), worker, threads, json.loads(versions), task_id, trace
    )


def known_keys(db: Database, keys: Collection[bytes]) -> set[bytes]:
    """Those for which `find_record` may find a result."""
    query = select(runs.c.result_key).distinct().where(runs.c.result_key.in_(keys))
    with db.connect() as connection:
        return set(connection.scalars(query))


def finish(db: Database, endings: Sequence[Ending], *, has_snapshot: bool = False) -> int:
    """Store these results in one transaction, and count those whose attempts still held their runs.

    A reused one is a full copy. Only a run that went alone can have a snapshot.
    """
    rows, versions = [], json.dumps(endings[0].record.versions)
    for claim, record, key, reused in endings:
        values = encode_result(record.result)
        values.update(fence(claim), hardware=record.hardware, result_key=key, reused=reused)
        trace = encode_trace(record.trace) | {
            "run_id": claim.run_id,
            "worker": record.worker,
            "threads": record.threads,
            "versions": versions
            if record.versions is endings[0].record.versions
            else json.dumps(record.versions),
            "task_id": record.task_id,
        }
        rows.append((values, trace))
    db.require_room(sum(ending.record.trace.nbytes for ending in endings))
    with db.direct.transaction() as cursor:
        held = _still_held(db, cursor, [ending.claim for ending in endings], LOCKED)
        if rows := [row for row in rows if row[0]["run"] in held]:
            db.direct.execute_many(cursor, DONE, [values for values, _ in rows])
            db.direct.execute_many(cursor, ADD_TRACE, [trace for _, trace in rows])
            if has_snapshot:
                db.direct.execute(cursor, DROP_SNAPSHOT, {"run": endings[0].claim.run_id})
            counts = {"done": len(rows), "reused": sum(values["reused"] for values, _ in rows)}
            db.direct.execute(cursor, TALLY, tally_values(endings[0].claim.sweep.id, **counts))
    return len(rows)


def fail(db: Database, claim: Claim, error: str) -> None:
    # PostgreSQL refuses a NUL in text, and neither database takes half a surrogate pair.
    lines = (CONTROL.sub(" ", line) for line in error[-LONGEST_ERROR:].splitlines())
    with db.transaction() as connection:
        values = {"state": RunState.FAILED.value, "error": "\n".join(lines)}
        if connection.execute(END, fence(claim) | values).rowcount:
            connection.execute(DROP_SNAPSHOT, {"run": claim.run_id})
            tally(connection, claim.sweep.id, failed=1)


def recover_expired(db: Database, max_attempts: int) -> list[Recovery]:
    cause = "its worker was killed, frozen or cut off, and the lease ran out"
    return _recover(db, runs.c.lease_until < Now(), max_attempts, cause)


def recover_from(db: Database, worker_id: str, max_attempts: int, cause: str) -> list[Recovery]:
    """For a worker known to be dead, whose lease need not be waited out."""
    return _recover(db, runs.c.worker_id == worker_id, max_attempts, cause)


def fail_overdue(db: Database) -> list[Recovery]:
    error = "The run passed its deadline. Give it fewer steps, or raise OPTSWEEP_MAX_RUN_SECONDS."
    overdue = (runs.c.deadline < Now()) & (runs.c.lease_until > runs.c.deadline)
    return _take_away(db, overdue & (runs.c.lease_until > Now()), 0, error)


def _recover(db: Database, lost: ColumnElement[bool], attempts: int, cause: str) -> list[Recovery]:
    error = f"Gave up after {attempts} attempts. On the last, {cause}."
    return _take_away(db, lost, attempts, error)


def _take_away(
    db: Database, lost: ColumnElement[bool], attempts: int, error: str
) -> list[Recovery]:
    query = select(*runs.c["id", "sweep_id", "attempt", "strikes", "worker_id"])
    with db.connect() as connection:
        found = connection.execute(query.where(in_state(RunState.RUNNING), lost)).all()
    recovered: list[Recovery] = []
    for worker_id in dict.fromkeys(run.worker_id for run in found):
        own = query.where(in_state(RunState.RUNNING), runs.c.worker_id == worker_id)
        with db.transaction() as connection:
            held = connection.execute(
                own.add_columns(lost.label("lost")).order_by(runs.c.id).with_for_update()
            ).all()
            if not any(run.lost for run in held):
                continue
            # A cohort's end says nothing against any one of its runs. Each is now tried alone.
            strike = int(len(held) == 1)
            for run in held:
                last = strike and run.strikes + 1 >= attempts
                failed = END.values(state=RunState.FAILED, error=error)
                change = failed if last else CHANGE.values(state=RunState.PENDING)
                connection.execute(
                    change, {"run": run.id, "fence": run.attempt, "strikes": run.strikes + strike}
                )
                if last:
                    connection.execute(DROP_SNAPSHOT, {"run": run.id})
                    tally(connection, run.sweep_id, failed=1)
                recovered.append(Recovery(run.id, run.sweep_id, error if last else None))
    return recovered
