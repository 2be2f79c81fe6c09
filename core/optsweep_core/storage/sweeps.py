"""Reads sweeps. The cost of each is the same whatever its number of runs."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from optsweep_core.domain.errors import NotFound
from optsweep_core.domain.runs.records import RunState
from optsweep_core.domain.service.replies import Counts, Sweep, SweepPage
from optsweep_core.storage.database import Database
from optsweep_core.storage.obstacles import Obstacles
from optsweep_core.storage.tables import (
    IS_ACTIVE,
    IS_LISTED,
    OPEN,
    SEALED,
    SUSPENDED,
    definitions,
    in_state,
    running_in,
    sweeps,
)

ENDED = ("done", "failed", "cancelled")
RUNNING = select(func.count()).where(running_in(sweeps.c.id)).scalar_subquery()
LISTED = (
    select(sweeps, *definitions.c["controls", "varied", "lanes", "spec"], RUNNING.label("running"))
    .join(definitions)
    .where(IS_LISTED)
)
AMONG = sweeps.c.id.in_(bindparam("ids", expanding=True))
SOME = LISTED.where(AMONG)
STILL_ACTIVE = select(sweeps.c.id).where(IS_ACTIVE, AMONG)


def missing(sweep_id: int) -> NotFound:
    return NotFound(f"There is no sweep {sweep_id}", fix="List the sweeps to find its id")


def get(db: Database, sweep_id: int) -> Sweep:
    with db.connect() as connection:
        return read(connection, sweep_id)


def read(connection: Connection, sweep_id: int) -> Sweep:
    if found := _build(connection, connection.execute(SOME, {"ids": [sweep_id]}).all()):
        return found[0]
    raise missing(sweep_id)


def get_many(db: Database, ids: Collection[int]) -> list[Sweep]:
    with db.connect() as connection:
        return _build(connection, connection.execute(SOME, {"ids": list(ids)}).all())


def still_active(db: Database, ids: Collection[int]) -> set[int]:
    with db.connect() as connection:
        return set(connection.scalars(STILL_ACTIVE, {"ids": list(ids)}))


def open_sweeps(db: Database) -> list[int]:
    """Those to which a search may still add runs."""
    with db.connect() as connection:
        query = select(sweeps.c.id).where(IS_ACTIVE, sweeps.c.admission == OPEN)
        return list(connection.scalars(query))


def page(db: Database, limit: int, cursor: int | None, owner: str | None = None) -> SweepPage:
    """Newest first."""
    query = LISTED.order_by(sweeps.c.id.desc()).limit(limit + 1)
    if cursor is not None:
        query = query.where(sweeps.c.id < cursor)
    if owner is not None:
        query = query.where(sweeps.c.owner == owner)
    with db.connect() as connection:
        rows = connection.execute(query).all()
        items = _build(connection, rows[:limit])
    return SweepPage(items=items, next=str(items[-1].id) if len(rows) > limit else None)


def totals(db: Database) -> dict[str, int]:
    """Counts over all sweeps: of runs by state, of reused runs, and of unfinished sweeps."""
    parts: dict[str, Any] = {name: sweeps.c[name] for name in ("total", "reused", *ENDED)}
    sums = [func.coalesce(func.sum(part), 0).label(name) for name, part in parts.items()]
    running = select(func.count()).where(in_state(RunState.RUNNING)).scalar_subquery()
    active = func.count().filter(IS_ACTIVE).label("active")
    with db.connect() as connection:
        query = select(*sums, running.label("running"), active).where(IS_LISTED)
        row = connection.execute(query).one()
    return {**_counts(row).model_dump(), "reused": row.reused, "active": row.active}


def _counts(row: Any) -> Counts:
    ended = {name: getattr(row, name) for name in ENDED}
    return Counts(
        pending=row.total - sum(ended.values()) - row.running, running=row.running, **ended
    )


def _state(counts: Counts, admission: str) -> RunState:
    if counts.pending or counts.running or admission == OPEN:
        begun = counts.running or counts.done or counts.failed
        return RunState.RUNNING if begun else RunState.PENDING
    if counts.cancelled or admission == SUSPENDED:
        return RunState.CANCELLED
    return RunState.FAILED if counts.failed else RunState.DONE


def _build(connection: Connection, rows: Collection[Any]) -> list[Sweep]:
    obstacles = Obstacles(connection)
    return [
        Sweep.model_validate(
            {
                **row._mapping,
                "name": row.controls["name"],
                "counts": (counts := _counts(row)),
                "state": _state(counts, row.admission),
                "sealed": row.admission == SEALED,
                **obstacles.of(row, counts)._asdict(),
            }
        )
        for row in rows
    ]
