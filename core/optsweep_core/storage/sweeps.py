"""Reads sweeps. The cost of each is the same whatever its number of runs."""

from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, case, exists, func, select

from optsweep_core.domain.errors import NotFound
from optsweep_core.domain.runs.records import RunState
from optsweep_core.domain.service.replies import Counts, Sweep, SweepFilter, SweepPage
from optsweep_core.domain.values import squeezed
from optsweep_core.storage.database import Database
from optsweep_core.storage.obstacles import Obstacles
from optsweep_core.storage.tables import (
    IS_ACTIVE,
    IS_LISTED,
    OPEN,
    SEALED,
    SUSPENDED,
    dataset_uses,
    datasets,
    definitions,
    in_state,
    running_in,
    sweeps,
    variants,
)

ENDED = ("done", "failed", "cancelled")
RUNNING = select(func.count()).where(running_in(sweeps.c.id)).scalar_subquery()
_is_unfinished = (sweeps.c.done + sweeps.c.failed + sweeps.c.cancelled < sweeps.c.total) | (
    sweeps.c.admission == OPEN
)
STATE = case(
    (_is_unfinished & (sweeps.c.done + sweeps.c.failed + RUNNING > 0), RunState.RUNNING.value),
    (_is_unfinished, RunState.PENDING.value),
    ((sweeps.c.cancelled > 0) | (sweeps.c.admission == SUSPENDED), RunState.CANCELLED.value),
    (sweeps.c.failed > 0, RunState.FAILED.value),
    else_=RunState.DONE.value,
)
LISTED = (
    select(sweeps, *definitions.c["controls", "varied", "lanes", "spec"])
    .add_columns(RUNNING.label("running"), STATE.label("state"))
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


def page(
    db: Database, limit: int, cursor: int | None, wanted: SweepFilter | None = None
) -> SweepPage:
    """Newest first."""
    found = LISTED.where(*_conditions(wanted or SweepFilter()))
    query = found.order_by(sweeps.c.id.desc()).limit(limit + 1)
    with db.connect() as connection:
        total = connection.scalar(found.with_only_columns(func.count(), maintain_column_froms=True))
        rows = connection.execute(
            query if cursor is None else query.where(sweeps.c.id < cursor)
        ).all()
        items = _build(connection, rows[:limit])
    following = str(items[-1].id) if len(rows) > limit else None
    return SweepPage(items=items, next=following, total=total or 0)


def place_of(
    db: Database, cursor: int | None, size: int, wanted: SweepFilter
) -> tuple[int, int | None]:
    """How many sweeps come before a page, and the cursor of the page before it."""
    if cursor is None:
        return 0, None
    ids = LISTED.with_only_columns(sweeps.c.id, maintain_column_froms=True)
    newer = ids.where(*_conditions(wanted), sweeps.c.id >= cursor)
    with db.connect() as connection:
        count = connection.execute(select(func.count()).select_from(newer.subquery())).scalar_one()
        return count, connection.scalar(newer.order_by(sweeps.c.id).offset(size).limit(1))


def waiting(db: Database, most: int) -> list[Sweep]:
    """The oldest of those that have runs left to start."""
    with db.connect() as connection:
        rows = connection.execute(LISTED.where(IS_ACTIVE).order_by(sweeps.c.id).limit(most)).all()
        return [sweep for sweep in _build(connection, rows) if sweep.counts.pending]


def _conditions(wanted: SweepFilter) -> Iterator[ColumnElement[bool]]:
    if wanted.owner:
        yield sweeps.c.owner == wanted.owner
    if wanted.name:
        yield (
            definitions.c.controls["name"]
            .as_string()
            .icontains(wanted.name.strip(), autoescape=True)
        )
    if wanted.state:
        yield STATE.in_([wanted.state.value])
    if wanted.optimizer:
        name = func.lower(func.replace(variants.c.name, "_", "")) == squeezed(wanted.optimizer)
        named = name | (variants.c.label == wanted.optimizer)
        own = (variants.c.sweep_id == sweeps.c.id) & (variants.c.factor == "optimizer")
        yield exists().where(own, named)
    if wanted.dataset:
        named = (datasets.c.id == wanted.dataset) | (datasets.c.name == wanted.dataset)
        yield sweeps.c.id.in_(select(dataset_uses.c.sweep_id).join(datasets).where(named))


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


def _build(connection: Connection, rows: Collection[Any]) -> list[Sweep]:
    obstacles = Obstacles(connection)
    return [
        Sweep.model_validate(
            {
                **row._mapping,
                "name": row.controls["name"],
                "counts": (counts := _counts(row)),
                "sealed": row.admission == SEALED,
                **obstacles.of(row, counts)._asdict(),
            }
        )
        for row in rows
    ]
