"""What long runs have saved. A write holds only for the latest attempt, as a result's does."""

import json
from typing import NamedTuple

from sqlalchemy import insert, select, update

from optsweep_core.linalg.arrays import Array
from optsweep_core.storage.attempts import CHANGE, HELD, fence
from optsweep_core.storage.claims import Claim
from optsweep_core.storage.database import Database
from optsweep_core.storage.encoding import encode_trace
from optsweep_core.storage.tables import runs, snapshots


class Origin(NamedTuple):
    """What made a snapshot."""

    versions: dict[str, str]
    files: dict[str, str]
    """The digests of further files that its plug-ins have read."""
    hardware: list[str]
    seconds: float
    """That the run has held slots for, without the time whose work was lost."""


def save(
    db: Database,
    claim: Claim,
    trace: Array,
    origin: Origin,
    content: bytes | None,
    refusal: str | None,
) -> bool:
    """False if the run is no longer this attempt's. With no content, an earlier one stays."""
    values = encode_trace(trace) | {"refusal": refusal}
    if content is not None:
        values |= {"origin": json.dumps(origin), "content": content}
    db.require_room(len(content or b""))
    with db.transaction() as connection:
        held = select(runs.c.id).where(HELD).with_for_update()
        if connection.scalar(held, fence(claim)) is None:
            return False
        own = update(snapshots).where(snapshots.c.run_id == claim.run_id)
        if not connection.execute(own.values(values)).rowcount:
            ids = {"run_id": claim.run_id, "sweep_id": claim.sweep.id}
            connection.execute(insert(snapshots).values(ids | values))
    return True


def load(db: Database, claim: Claim) -> tuple[Origin, bytes] | None:
    query = select(*snapshots.c["origin", "content"]).where(snapshots.c.run_id == claim.run_id)
    with db.connect() as connection:
        row = connection.execute(query.where(snapshots.c.origin.is_not(None))).first()
    return row and (Origin(*json.loads(row.origin)), row.content)


def count_toward_deadline(db: Database, claim: Claim, seconds: float) -> None:
    """A run has the same time in all, however often it is suspended."""
    with db.connect() as connection:
        connection.execute(CHANGE.values(deadline=runs.c.deadline - seconds), fence(claim))
