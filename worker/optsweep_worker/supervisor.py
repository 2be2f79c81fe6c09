"""Watches the local pool: recovers the run of a process that died, and replaces the process."""

import signal
import time
from contextlib import suppress

import psutil
import structlog

from optsweep_core.settings import Settings
from optsweep_core.storage import attempts, workers
from optsweep_core.storage.database import OUTAGE, Database
from optsweep_worker.janitor import log_recoveries
from optsweep_worker.local_pool import LocalPool, Member

log = structlog.get_logger()

TICK_SECONDS = 0.25
FAILED_START_SECONDS = 5.0


class Supervisor:
    def __init__(self, db: Database, settings: Settings, pool: LocalPool) -> None:
        self._db, self._settings, self._pool = db, settings, pool
        self._frozen_since: dict[int, float] = {}

    def tick(self) -> float:
        pause = TICK_SECONDS
        for member in list(self._pool.members):
            if (status := member.process.poll()) is None:
                self._end_if_blocking(member)
                continue
            log.warning("worker died", worker_id=member.worker_id, status=status)
            self._pool.replace(member)
            if member.worker_id is None:
                pause = FAILED_START_SECONDS
                continue
            # Should this fail, the lease runs out instead.
            with suppress(*OUTAGE):
                most, cause = self._settings.max_attempts, _cause_of_death(status)
                log_recoveries(attempts.recover_from(self._db, member.worker_id, most, cause))
                workers.retire(self._db, member.worker_id)
        return pause

    def _end_if_blocking(self, member: Member) -> None:
        """A process frozen in the middle of a write holds SQLite's one lock against everyone."""
        pid, now = member.process.pid, time.monotonic()
        if psutil.Process(pid).status() != psutil.STATUS_STOPPED:
            self._frozen_since.pop(pid, None)
        elif now - self._frozen_since.setdefault(pid, now) > self._settings.lease_seconds / 2:
            self._frozen_since[pid] = now
            if self._db.is_write_locked():
                member.process.kill()


def _cause_of_death(status: int) -> str:
    if status >= 0:
        return f"its worker process exited with status {status}"
    hint = ", as the system does when memory runs out" if -status == signal.SIGKILL else ""
    return f"its worker process was killed by signal {-status}{hint}"
