"""How an attempt goes on and ends. Each write is fenced: it holds only for the latest attempt."""

import json
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Text, bindparam, cast, func, insert, select, update

from optsweep_core.domain.runs.records import Result, RunState
from optsweep_core.domain.values import CONTROL
from optsweep_core.linalg.arrays import Array
from optsweep_core.storage.claims import Claim
from optsweep_core.storage.control import TALLY, tally, tally_values
from optsweep_core.storage.database import Database, Now
from optsweep_core.storage.encoding import decode_fields, decode_trace, encode_result, encode_trace
from optsweep_core.storage.tables import in_state, runs, traces

RESULT_NAMES = tuple(Result.model_fields)
LONGEST_ERROR = 8000

HELD = (
    (runs.c.id == bindparam("run"))
    & (runs.c.attempt == bindparam("fence"))
    & in_state(RunState.RUNNING)
)
CHANGE = update(runs).where(HELD)
END = CHANGE.values(finished_at=Now())
ADD_TRACE = insert(traces)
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


@dataclass(frozen=True)
class Recovery:
    run_id: int
    sweep_id: int
    error: str | None


def _fence(claim: Claim) -> dict[str, int]:
    return {"run": claim.run_id, "fence": claim.attempt}


def renew(db: Database, claim: Claim, lease_seconds: float) -> None:
    with db.connect() as connection:
        connection.execute(CHANGE.values(lease_until=Now() + lease_seconds), _fence(claim))


def is_held(db: Database, claim: Claim) -> bool:
    """False once the run is cancelled, deleted, past its deadline or given to another."""
    with db.connect() as connection:
        return connection.scalar(select(runs.c.id).where(HELD), _fence(claim)) is not None


def hand_back(db: Database, claim: Claim) -> None:
    """Return the run to pending, at no charge to it."""
    with db.connect() as connection:
        connection.execute(CHANGE, {**_fence(claim), "state": RunState.PENDING.value})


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


def finish(
    db: Database, claim: Claim, record: StoredResult, key: bytes | None, *, reused: bool
) -> bool:
    """Store the result, unless this attempt has lost the run. A reused one is a full copy."""
    values = encode_result(record.result)
    values |= {"state": "done", "hardware": record.hardware, "result_key": key, "reused": reused}
    trace = encode_trace(record.trace) | {
        "run_id": claim.run_id,
        "worker": record.worker,
        "threads": record.threads,
        "versions": json.dumps(record.versions),
        "task_id": record.task_id,
    }
    with db.direct.transaction() as cursor:
        if not db.direct.execute(cursor, END, _fence(claim) | values).rowcount:
            return False
        db.direct.execute(cursor, ADD_TRACE, trace)
        db.direct.execute(cursor, TALLY, tally_values(claim.sweep.id, done=1, reused=int(reused)))
    return True


def fail(db: Database, claim: Claim, error: str) -> None:
    # PostgreSQL refuses a NUL in text, and neither database takes half a surrogate pair.
    lines = (CONTROL.sub(" ", line) for line in error[-LONGEST_ERROR:].splitlines())
    with db.transaction() as connection:
        values = {"state": RunState.FAILED.value, "error": "\n".join(lines)}
        if connection.execute(END, _fence(claim) | values).rowcount:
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
    query = select(runs.c.id, runs.c.sweep_id, runs.c.attempt, runs.c.strikes)
    with db.connect() as connection:
        found = connection.execute(query.where(in_state(RunState.RUNNING), lost)).all()
    recovered = []
    for run in found:
        last = run.strikes + 1 >= attempts
        failed = END.values(state=RunState.FAILED, error=error)
        change = failed if last else CHANGE.values(state=RunState.PENDING)
        values = {"run": run.id, "fence": run.attempt, "strikes": run.strikes + 1}
        with db.transaction() as connection:
            if connection.execute(change.where(lost), values).rowcount:
                if last:
                    tally(connection, run.sweep_id, failed=1)
                recovered.append(Recovery(run.id, run.sweep_id, error if last else None))
    return recovered
