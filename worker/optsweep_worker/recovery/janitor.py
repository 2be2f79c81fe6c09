"""Recovers runs from lost workers, and enforces deadlines."""

import time
from collections.abc import Iterable

import structlog

from optsweep_core.settings import Settings
from optsweep_core.storage import attempts, upkeep, workers
from optsweep_core.storage.attempts import Recovery
from optsweep_core.storage.database import Database

log = structlog.get_logger()

TIDY_SECONDS = 600.0


def log_recoveries(recoveries: Iterable[Recovery]) -> None:
    for run in recoveries:
        event = "run failed" if run.error else "run recovered"
        log.warning(event, sweep_id=run.sweep_id, run_id=run.run_id, error=run.error)


class Janitor:
    """Any number may run on one database."""

    def __init__(self, db: Database, settings: Settings) -> None:
        self._db, self._settings = db, settings
        self._last_contact = self._watching_since = self._tidied_at = 0.0

    def tick(self) -> float:
        db, lease = self._db, self._settings.lease_seconds
        db.tend_disk()
        if db.needs_checkpoints:
            upkeep.checkpoint(db)
        log_recoveries(attempts.fail_overdue(db))
        # After an outage or a sleep every lease looks expired, through no fault of the workers.
        # Only the wall clock counts a sleep.
        now = time.time()
        if not 0 <= now - self._last_contact < lease / 2:
            self._watching_since = now
        self._last_contact = now
        if now - self._watching_since > lease:
            log_recoveries(attempts.recover_expired(db, self._settings.max_attempts))
        if now - self._tidied_at > TIDY_SECONDS:
            workers.forget_old(db)
            self._tidied_at = now
        return min(1.0, lease / 8)
