"""Hands pending runs to workers, each under a lease on the database's clock."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, func, literal_column, select, update

from optsweep_core.domain.components import ModelInfo, OptimizerInfo
from optsweep_core.domain.options import picked
from optsweep_core.domain.runs.records import RunInput, RunState
from optsweep_core.domain.runs.scheduling import Lane, device_kind, why_unserved
from optsweep_core.domain.specs.factors import Controls, Factors
from optsweep_core.storage.database import Database, Now
from optsweep_core.storage.encoding import decode_fields
from optsweep_core.storage.tables import (
    IS_ACTIVE,
    dataset_uses,
    datasets,
    definitions,
    in_state,
    runs,
    snapshots,
    sweeps,
)
from optsweep_core.storage.workers import live_slots

FACTOR_NAMES = tuple(Factors.model_fields)


@dataclass(frozen=True)
class Assignment:
    """What a worker must know of a sweep. It changes only when `total` does."""

    id: int
    owner: str
    controls: Controls
    lanes: list[Lane]
    total: int
    dataset_digests: dict[str, str]


@dataclass(frozen=True)
class Claim:
    """One attempt at one run."""

    run_id: int
    attempt: int
    ordinal: int
    problem_end: int
    lane: int
    sweep: Assignment
    factors: Factors

    @property
    def plugin_keys(self) -> dict[str, str]:
        """Those of its optimizer and its model, if they were plug-ins when it was submitted."""
        optimizer, model = self.factors.optimizer_name, self.factors.model_name
        keys = {"plugin": OptimizerInfo.key_of(optimizer), "model_plugin": ModelInfo.key_of(model)}
        needed = {key for lane in self.sweep.lanes for key in (lane.plugin, lane.model_plugin)}
        return {role: key for role, key in keys.items() if key in needed}

    @property
    def run_input(self) -> RunInput:
        digest = self.factors.dataset and self.sweep.dataset_digests[self.factors.dataset]
        return picked(RunInput, self.sweep.controls, factors=self.factors, dataset_digest=digest)


class Terms(NamedTuple):
    """Who claims, for how long until the lease must be renewed, and for how long at most."""

    worker: str
    lease_seconds: float
    run_seconds: float


LEASED = {
    "state": RunState.RUNNING.value,
    "attempt": runs.c.attempt + 1,
    "worker_id": bindparam("worker"),
    "lease_until": Now() + bindparam("lease_seconds"),
    "deadline": Now() + bindparam("run_seconds"),
    "claimed_at": Now(),
}
HAS_SNAPSHOTS = select(snapshots.c.run_id).where(snapshots.c.sweep_id == sweeps.c.id).exists()
ACTIVE = select(*sweeps.c["id", "code_version", "total"], HAS_SNAPSHOTS).where(IS_ACTIVE)
THIS_SWEEP = runs.c.sweep_id == bindparam("sweep")
PENDING = (
    select(runs.c.id)
    .where(THIS_SWEEP, runs.c.lane == bindparam("in_lane"), in_state(RunState.PENDING))
    .order_by(runs.c.ordinal)
)
WAITING = select(func.count()).select_from(PENDING.limit(bindparam("most")).subquery())


def active_sweeps(db: Database) -> list[tuple[int, str, int, bool]]:
    """Each unfinished sweep's id, its runs' code version and number, and whether any is saved."""
    with db.direct.cursor() as cursor:
        return list(db.direct.execute(cursor, ACTIVE, {}).fetchall())


def assignment(db: Database, sweep_id: int) -> Assignment | None:
    own = definitions.c
    query = select(sweeps.c.owner, sweeps.c.total, own.controls, own.lanes).join(definitions)
    used = select(dataset_uses.c.reference, datasets.c.digest).join(datasets)
    with db.connect() as connection:
        digests = connection.execute(used.where(dataset_uses.c.sweep_id == sweep_id)).all()
        row = connection.execute(query.where(sweeps.c.id == sweep_id)).first()
    return row and Assignment(
        id=sweep_id,
        owner=row.owner,
        controls=Controls.model_validate(row.controls),
        lanes=[Lane(*lane) for lane in row.lanes],
        total=row.total,
        dataset_digests={use.reference: use.digest for use in digests},
    )


def _next_run() -> Any:
    """Drawing a problem can cost more than its runs, so slots keep to their own problems.

    A slot takes the next run of the problem it has, else one of a problem past all that are
    being run, else any. Both databases evaluate COALESCE lazily, so one row is locked.
    """

    def first_pending(*conditions: Any) -> Any:
        first = PENDING.where(*conditions).limit(literal_column("1"))
        first = first.with_for_update(skip_locked=True)
        return first.correlate(None).scalar_subquery()

    running = select(runs.c.problem_end).where(THIS_SWEEP, in_state(RunState.RUNNING))
    furthest = running.order_by(runs.c.ordinal.desc()).limit(literal_column("1"))
    untouched = furthest.correlate(None).scalar_subquery()
    chosen = func.coalesce(
        first_pending(runs.c.ordinal >= bindparam("start"), runs.c.ordinal < bindparam("stop")),
        first_pending(runs.c.ordinal >= untouched),
        first_pending(),
    )
    return select(chosen)


def _suspended_run() -> Any:
    """The snapshots are few, so the search goes from them to the runs."""
    waits = (runs.c.lane == bindparam("in_lane")) & in_state(RunState.PENDING)
    is_waiting = select(waits).where(runs.c.id == snapshots.c.run_id).correlate(snapshots)
    saved = select(snapshots.c.run_id).where(snapshots.c.sweep_id == bindparam("sweep"))
    return saved.where(is_waiting.scalar_subquery()).limit(literal_column("1"))


def _claiming(chosen: Any) -> Any:
    return (
        update(runs)
        .where(runs.c.id == chosen.scalar_subquery())
        .values(LEASED)
        .returning(*runs.c["id", "attempt", "ordinal", "problem_end"], *runs.c[FACTOR_NAMES])
    )


CLAIM = _claiming(_next_run())
RESUME = _claiming(_suspended_run()).where(in_state(RunState.PENDING))


def claim(
    db: Database,
    sweep: Assignment,
    lane: int,
    terms: Terms,
    *,
    after: Claim | None,
    resume: bool = False,
) -> Claim | None:
    """Take a pending run of this lane. `after` is this slot's last claim in the sweep.

    With `resume`, a run that has a snapshot goes first, so that few are ever left half done.
    """
    parameters = {
        "sweep": sweep.id,
        "in_lane": lane,
        "start": 0 if after is None else after.ordinal + 1,
        "stop": 0 if after is None else after.problem_end,
        **terms._asdict(),
    }
    # A claim that a power cut undoes has lost nothing.
    with db.direct.cursor(durable=False) as cursor:
        rows = resume and db.direct.execute(cursor, RESUME, parameters).fetchall()
        rows = rows or db.direct.execute(cursor, CLAIM, parameters).fetchall()
    if not rows:
        return None
    run_id, attempt, ordinal, problem_end, *values = rows[0]
    factors = Factors.model_validate(decode_fields(dict(zip(FACTOR_NAMES, values, strict=True))))
    return Claim(run_id, attempt, ordinal, problem_end, lane, sweep, factors)


def count_pending(connection: Connection, sweep_id: int, lane: int, most: int = 1) -> int:
    """How many runs wait in this lane, counted no further than `most`."""
    parameters = {"sweep": sweep_id, "in_lane": lane, "most": most}
    count: int = connection.execute(WAITING, parameters).scalar_one()
    return count


def demand(db: Database, per_slot: int) -> dict[str, int]:
    """For each kind of device, the runs that live workers could start soon."""
    own = definitions.c
    active = select(sweeps.c.id, sweeps.c.code_version, own.controls, own.lanes).join(definitions)
    wanted: Counter[str] = Counter()
    with db.connect() as connection:
        unfinished = connection.execute(active.where(IS_ACTIVE)).all()
        offers = (
            [one.offer for one in live_slots(connection) if not one.private] if unfinished else []
        )
        slots = Counter(device_kind(offer.device) for offer in offers)
        for sweep in unfinished:
            for index, lane in enumerate(Lane(*stored) for stored in sweep.lanes):
                room = per_slot * slots[lane.device] - wanted[lane.device]
                hardware = sweep.controls["hardware"]
                if room and not why_unserved(offers, lane, hardware, sweep.code_version):
                    wanted[lane.device] += count_pending(connection, sweep.id, index, room)
    return dict(+wanted)
