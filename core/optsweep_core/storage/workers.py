"""Which worker slots exist, and what they offer."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import Connection, insert, select, update

from optsweep_core.domain.components import ModelInfo, OptimizerInfo, described, kind_of
from optsweep_core.domain.runs.records import RunState
from optsweep_core.domain.runs.scheduling import Offer, device_kind
from optsweep_core.domain.service.replies import Worker
from optsweep_core.storage.database import Database, Now
from optsweep_core.storage.tables import in_state, runs, sweeps, workers

# Until then, sweeps that name a dead worker's plug-ins are still accepted.
FORGOTTEN_AFTER_SECONDS = 24 * 3600

ALIVE = workers.c.alive_until > Now()
LIVE = select(workers).where(ALIVE)


def report(db: Database, worker: Mapping[str, Any], lease_seconds: float) -> None:
    """Register a slot, or show that it is still alive."""
    values = {**worker, "seen_at": Now(), "alive_until": Now() + lease_seconds}
    this = update(workers).where(workers.c.id == worker["id"])
    with db.connect() as connection:
        if not connection.execute(this.values(values)).rowcount:
            connection.execute(insert(workers).values(started_at=Now(), **values))


def vouch(db: Database, worker_id: str, lease_seconds: float) -> float | None:
    """Keep a slot and its lease alive for it. If it holds no run: when it last reported itself."""
    this, until = workers.c.id == worker_id, Now() + lease_seconds
    held = update(runs).where(runs.c.worker_id == worker_id, in_state(RunState.RUNNING))
    with db.connect() as connection:
        if not connection.execute(held.values(lease_until=until)).rowcount:
            seen_at: float | None = connection.scalar(select(workers.c.seen_at).where(this))
            return seen_at
        connection.execute(update(workers).where(this).values(alive_until=until))
    return None


def assign_pool(db: Database, pool: str, sweep_id: int) -> None:
    """Note which sweep a private pool now serves, so that no other counts on its slots."""
    with db.connect() as connection:
        own = update(workers).where(workers.c.private_to == pool)
        connection.execute(own.values(only_sweep=sweep_id))


def retire(db: Database, worker_id: str) -> None:
    with db.connect() as connection:
        connection.execute(update(workers).where(workers.c.id == worker_id).values(alive_until=0))


def forget_old(db: Database) -> None:
    old = workers.c.private_to.is_not(None) | (workers.c.seen_at < Now() - FORGOTTEN_AFTER_SECONDS)
    with db.connect() as connection:
        connection.execute(workers.delete().where(~ALIVE, old))


def list_workers(db: Database) -> list[Worker]:
    busy = (
        select(runs.c.worker_id, runs.c.sweep_id, runs.c.id, sweeps.c.owner)
        .join(sweeps)
        .where(in_state(RunState.RUNNING))
    )
    query = select(workers, ALIVE.label("alive")).where(ALIVE | workers.c.private_to.is_(None))
    with db.connect() as connection:
        doing = {run.worker_id: run for run in connection.execute(busy)}
        rows = connection.execute(query.order_by(ALIVE.desc(), workers.c.id)).mappings().all()
    return [
        Worker.model_validate(
            {
                **row,
                "plugins": [_key(plugin) for plugin in row["plugins"]],
                "private": row["private_to"] is not None,
                "sweep_id": run.sweep_id if (run := doing.get(row["id"])) else None,
                "run_id": run.id if run else None,
                "owner": run.owner if run else None,
            }
        )
        for row in rows
    ]


class LiveSlot(NamedTuple):
    id: str
    offer: Offer
    private: bool
    only_sweep: int | None
    """The one that a private slot serves."""


def live_slots(connection: Connection) -> list[LiveSlot]:
    return [
        LiveSlot(
            row.id,
            Offer(
                row.device,
                row.hardware,
                row.memory_bytes,
                row.code_version,
                {_key(plugin) for plugin in row.plugins},
            ),
            row.private_to is not None,
            row.only_sweep,
        )
        for row in connection.execute(LIVE)
    ]


def shared_offers(db: Database) -> list[Offer]:
    with db.connect() as connection:
        return [slot.offer for slot in live_slots(connection) if not slot.private]


def plugins(db: Database, pool: str | None = None) -> list[OptimizerInfo | ModelInfo]:
    """What shared workers, and those of this private pool, have published. The newest wins."""
    own = workers.c.private_to.is_not_distinct_from(pool)
    query = select(workers.c.plugins).where(own | workers.c.private_to.is_(None))
    with db.connect() as connection:
        published = connection.scalars(query.order_by(own, ALIVE, workers.c.started_at)).all()
    latest = {_key(plugin): plugin for listed in published for plugin in listed}
    return [described(latest[key]) for key in sorted(latest)]


def _key(published: Mapping[str, Any]) -> str:
    return kind_of(published).key_of(published["name"])


def largest_slots(db: Database) -> dict[str, int]:
    """The most memory that a live slot has, by device."""
    query = select(workers.c.device, workers.c.memory_bytes).where(ALIVE)
    with db.connect() as connection:
        slots = connection.execute(query.order_by(workers.c.memory_bytes)).all()
    return {device_kind(device): memory for device, memory in slots}
