"""The pending runs that could step together with one that a slot has just claimed."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, or_, select, update

from optsweep_core.domain.runs.records import RunState
from optsweep_core.domain.specs.factors import OWN_FACTORS, PACE_FACTORS
from optsweep_core.storage.claims import LEASED, THIS_SWEEP, Claim, Terms
from optsweep_core.storage.database import Database
from optsweep_core.storage.tables import in_state, running_in, runs, sweeps, workers
from optsweep_core.storage.workers import ALIVE

# They are looked for among so many runs, so that a claim costs the same in a sweep of any size.
WINDOW = 2048
OWN = ("id", "ordinal", *OWN_FACTORS)

# A run that has been begun before goes alone, since it may be what ended its cohort.
ALIKE = (
    select(runs.c.id)
    .where(THIS_SWEEP, runs.c.lane == bindparam("in_lane"), in_state(RunState.PENDING))
    .where(
        runs.c.ordinal > bindparam("start"), runs.c.ordinal < bindparam("stop"), runs.c.attempt == 0
    )
    .where(*(runs.c[name].is_not_distinct_from(bindparam(f"own_{name}")) for name in PACE_FACTORS))
    .order_by(runs.c.ordinal)
    .limit(bindparam("most"))
    .correlate(None)
)
LOOK = ALIKE.with_only_columns(*runs.c[OWN])
TAKE = (
    update(runs)
    .where(
        runs.c.id.in_(
            select(ALIKE.with_for_update(skip_locked=True).cte().prefix_with("MATERIALIZED").c.id)
        )
    )
    .values(LEASED)
    .returning(*runs.c[OWN])
)
_serves = or_(workers.c.private_to.is_(None), workers.c.only_sweep == bindparam("sweep"))
BACKLOG = select(
    select(func.count()).select_from(ALIKE.subquery()).scalar_subquery(),
    sweeps.c.total - sweeps.c.done - sweeps.c.failed - sweeps.c.cancelled,
    select(func.count()).where(running_in(bindparam("sweep"))).scalar_subquery(),
    select(func.count())
    .where(ALIVE, _serves, workers.c.device.startswith(bindparam("kind")))
    .scalar_subquery(),
).where(sweeps.c.id == bindparam("sweep"))


class Backlog(NamedTuple):
    companions: int
    unfinished: int
    """These two count all the sweep's runs."""
    running: int
    slots: int
    """The live ones with such a device."""


def backlog(db: Database, first: Claim, most: int) -> Backlog:
    """It counts no more than `most` companions."""
    with db.direct.cursor() as cursor:
        found = db.direct.execute(
            cursor, BACKLOG, _like(first, most) | {"kind": first.factors.device}
        ).fetchall()
    return Backlog(*found[0]) if found else Backlog(0, 0, 0, 0)


def look(db: Database, first: Claim, most: int) -> list[Claim]:
    """What `take` would give, without taking them."""
    with db.direct.cursor() as cursor:
        return _claims(first, db.direct.execute(cursor, LOOK, _like(first, most)).fetchall())


def take(
    db: Database, first: Claim, terms: Terms, most: int, last: Claim | None = None
) -> list[Claim]:
    """Claim so many, each under its own lease, and none that comes after `last`."""
    values = _like(first, most) | terms._asdict() | ({"stop": last.ordinal + 1} if last else {})
    with db.direct.cursor(durable=False) as cursor:
        return _claims(first, db.direct.execute(cursor, TAKE, values).fetchall())


def _like(first: Claim, most: int) -> dict[str, Any]:
    own = {f"own_{name}": getattr(first.factors, name) for name in PACE_FACTORS}
    stop = min(first.problem_end, first.ordinal + WINDOW)
    return own | {
        "sweep": first.sweep.id,
        "in_lane": first.lane,
        "start": first.ordinal,
        "stop": stop,
        "most": most,
    }


def _claims(first: Claim, rows: list[Any]) -> list[Claim]:
    found, options_in = [], lru_cache(json.loads)
    for run_id, ordinal, *values, options in sorted(rows):
        own = dict(zip(OWN_FACTORS, (*values, options_in(options)), strict=True))
        factors = first.factors.model_copy(update=own)
        found.append(Claim(run_id, 1, ordinal, first.problem_end, first.lane, first.sweep, factors))
    return found
