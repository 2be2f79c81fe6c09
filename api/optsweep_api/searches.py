"""Gives each open sweep its next round of runs, once all its earlier ones have ended."""

import structlog

from optsweep_api import submission
from optsweep_api.services import Services
from optsweep_core.domain.service.replies import Sweep
from optsweep_core.storage import claims, control, intake, sweeps
from optsweep_core.storage.database import OUTAGE
from optsweep_core.storage.selection import Selection

log = structlog.get_logger()

BUSY_SECONDS, IDLE_SECONDS = 0.05, 5.0


def advance_searches(services: Services) -> float:
    """Returns the seconds until it should be called again. Any number of servers may call it."""
    ids = sweeps.open_sweeps(services.db)
    for sweep in sweeps.get_many(services.db, ids) if ids else ():
        if sweep.counts.pending or sweep.counts.running:
            continue
        try:
            _advance(services, sweep)
        except OUTAGE:
            raise
        except Exception as error:
            # A cancel ends the sweep without passing it off as done, and a retry asks again.
            log.exception("search failed", sweep_id=sweep.id, error=str(error))
            control.cancel(services.db, sweep.id)
    return BUSY_SECONDS if ids else IDLE_SECONDS


def _advance(services: Services, sweep: Sweep) -> None:
    db = services.db
    if (assignment := claims.assignment(db, sweep.id)) is None:
        return
    with db.connect() as connection:
        ended = Selection(connection, sweep.id, {}).page(sweep.total, None).items
    spec = submission.parse(services, sweep.spec)
    grids, used = spec.search.next_round(spec.grid, ended), submission.datasets_of(services, spec)
    added = submission.sized_round(services, spec, grids, used, assignment.lanes)
    if sweep.total + added.total > spec.search.most_runs(spec.grid):
        raise ValueError(f"The {spec.search.name} search asks for more runs than it planned")
    if intake.add_round(db, sweep.id, sweep.revision, added):
        log.info("round added" if grids else "sweep sealed", sweep_id=sweep.id, runs=added.total)
