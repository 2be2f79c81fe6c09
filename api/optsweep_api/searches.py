"""Gives each open sweep its next round of runs, once all its earlier ones have ended."""

import structlog

from optsweep_api import submission
from optsweep_api.services import Services
from optsweep_core.domain.service.replies import Sweep
from optsweep_core.storage import claims, control, intake, sweeps
from optsweep_core.storage.faults import OUTAGE
from optsweep_core.storage.searches import ended_runs, stored_spec

log = structlog.get_logger()

SHORTEST_PAUSE, LONGEST_PAUSE, IDLE_SECONDS = 0.004, 0.25, 5.0


class Rounds:
    """Any number of servers may each have one."""

    def __init__(self, services: Services) -> None:
        self._services, self._pause = services, SHORTEST_PAUSE

    def tick(self) -> float:
        """Returns the seconds until it should be called again, which grow while a round lasts."""
        db = self._services.db
        ids = sweeps.open_sweeps(db)
        self._pause = min(1.2 * self._pause, LONGEST_PAUSE)
        for sweep in sweeps.get_many(db, ids) if ids else ():
            if sweep.counts.pending or sweep.counts.running:
                continue
            self._pause = SHORTEST_PAUSE
            try:
                self._advance(sweep)
            except OUTAGE:
                raise
            except Exception as error:
                # A cancel ends the sweep without passing it off as done, and a retry asks again.
                log.exception("search failed", sweep_id=sweep.id, error=str(error))
                control.cancel(db, sweep.id)
        if not ids:
            self._pause = SHORTEST_PAUSE
        return self._pause if ids else IDLE_SECONDS

    def _advance(self, sweep: Sweep) -> None:
        services, db = self._services, self._services.db
        if (assignment := claims.assignment(db, sweep.id)) is None:
            return
        with db.connect() as connection:
            spec = stored_spec(connection, sweep)
            ended = ended_runs(connection, sweep.id, spec.controls.divergence_threshold)
        if len(ended) != sweep.total:  # Another server has been quicker, or the sweep is deleted.
            return
        grids = spec.search.next_round(spec.grid, ended)
        used = submission.datasets_of(services, spec)
        added = submission.sized_round(services, spec, grids, used, assignment.lanes)
        if sweep.total + added.total > spec.search.most_runs(spec.grid):
            raise ValueError(f"The {spec.search.name} search asks for more runs than it planned")
        if intake.add_round(db, sweep.id, sweep.revision, added):
            log.info(
                "round added" if grids else "sweep sealed", sweep_id=sweep.id, runs=added.total
            )
            services.on_round()
