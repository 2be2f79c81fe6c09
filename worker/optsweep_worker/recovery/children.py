"""What the parent of some slots does for them, in the local pool and under Celery alike."""

import os
import secrets
import socket
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil
import structlog

from optsweep_core.settings import Settings
from optsweep_core.storage import attempts, workers
from optsweep_core.storage.database import Database
from optsweep_core.storage.faults import OUTAGE
from optsweep_worker.recovery.janitor import log_recoveries

log = structlog.get_logger()

# Two leases' worth of calls to `vouch`.
SILENT_CALLS = 6


def new_family() -> str:
    """Tells one parent's slots from another's, since a container repeats its host and pids."""
    return secrets.token_hex(3)


def slot_id(family: str, pid: int | None = None) -> str:
    return f"{socket.gethostname()}-{pid or os.getpid()}-{family}"


def process_status(pid: int) -> str:
    try:
        return psutil.Process(pid).status()
    except psutil.NoSuchProcess:
        return psutil.STATUS_ZOMBIE


class Children:
    def __init__(
        self, db: Database, settings: Settings, pids: Callable[[], dict[str, int]]
    ) -> None:
        """`pids` gives each slot's process, by the slot's id."""
        self._db, self._settings, self._pids = db, settings, pids
        self._silences: Counter[tuple[str, float]] = Counter()

    def vouch(self) -> float:
        """Renew the lease of each child that is neither dead nor frozen.

        One call into a library that keeps the interpreter's lock, as scipy's LAPACK does,
        silences a slot's own keeper. If the slot stays silent once its run is cancelled or
        overdue, nothing else can end it.
        """
        lease, before, self._silences = self._settings.lease_seconds, self._silences, Counter()
        for worker_id, pid in self._pids().items():
            if process_status(pid) in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE):
                continue
            if seen_at := workers.vouch(self._db, worker_id, lease):
                self._silences[worker_id, seen_at] = calls = before[worker_id, seen_at] + 1
                if calls > SILENT_CALLS:
                    log.warning("worker is stuck", worker_id=worker_id)
                    psutil.Process(pid).kill()
        return lease / 3

    def recover(self, worker_id: str, cause: str) -> None:
        """Take a dead slot's run back at once. Should this fail, its lease runs out instead."""
        with suppress(*OUTAGE):
            most = self._settings.max_attempts
            log_recoveries(attempts.recover_from(self._db, worker_id, most, cause))
            workers.retire(self._db, worker_id)

    def release(self, worker_ids: Iterable[str]) -> None:
        """After a graceful stop no run is charged, even if its slot had to be killed."""
        with suppress(*OUTAGE):
            for worker_id in worker_ids:
                attempts.hand_back_all(self._db, worker_id)
                workers.retire(self._db, worker_id)
