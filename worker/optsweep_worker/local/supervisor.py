"""Watches the local pool: recovers the run of a process that died, and replaces the process."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import structlog

from optsweep_core.settings import Settings
from optsweep_core.storage.database import Database
from optsweep_worker.chores import repeating
from optsweep_worker.local.pool import LocalPool, Member
from optsweep_worker.recovery.children import Children, process_status

log = structlog.get_logger()

TICK_SECONDS = 0.25
FAILED_START_SECONDS = 5.0


@contextmanager
def supervising(db: Database, settings: Settings, pool: LocalPool) -> Iterator[None]:
    """Keep the pool at work, and close it afterwards."""

    def pids() -> dict[str, int]:
        return {one.worker_id: one.process.pid for one in pool.members if one.worker_id}

    children = Children(db, settings, pids)
    supervisor = _Supervisor(db, settings, pool, children)
    # A thread each: vouching waits for SQLite's lock, which the supervisor may have to break.
    with repeating("voucher", children.vouch):
        try:
            with repeating("supervisor", supervisor.tick):
                yield
        finally:
            pool.close()
            children.release(pids())


class _Supervisor:
    def __init__(self, db: Database, settings: Settings, pool: LocalPool, children: Children):
        self._db, self._settings, self._pool, self._children = db, settings, pool, children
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
            else:
                self._children.recover(member.worker_id, _cause_of_death(status))
        return pause

    def _end_if_blocking(self, member: Member) -> None:
        """A process frozen in the middle of a write holds SQLite's one lock against everyone."""
        pid, now = member.process.pid, time.monotonic()
        if process_status(pid) != psutil.STATUS_STOPPED:
            self._frozen_since.pop(pid, None)
        elif now - self._frozen_since.setdefault(pid, now) > self._settings.lease_seconds / 4:
            self._frozen_since[pid] = now
            if self._db.file and self._db.file.is_write_locked():
                member.process.kill()


def _cause_of_death(status: int) -> str:
    if status >= 0:
        return f"its worker process exited with status {status}"
    hint = ", as the system does when memory runs out" if -status == signal.SIGKILL else ""
    return f"its worker process was killed by signal {-status}{hint}"
