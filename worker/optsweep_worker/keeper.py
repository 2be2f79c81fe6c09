"""The thread that stays in touch with the database while a slot computes."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

import psutil
import structlog

from optsweep_core.domain.limits import size_text
from optsweep_core.storage import attempts
from optsweep_core.storage.claims import Claim
from optsweep_core.storage.database import OUTAGE, Database

log = structlog.get_logger()

TICK_SECONDS = 0.1
CHECK_SECONDS = 0.25
STOP_GRACE_SECONDS = 2.0
# What compilers and libraries may load after the slot has started.
MEMORY_MARGIN = 512 * 2**20


@dataclass
class Attempt:
    claim: Claim
    checked_at: float = field(default_factory=time.monotonic)
    renewed_at: float = field(default_factory=time.monotonic)
    lost_at: float | None = None


class Keeper:
    """Renews the lease, reports the slot alive, and notices when the run must stop.

    A step cannot be interrupted from another thread. So where one does not return, or eats
    the machine's memory, the keeper ends the process, and the slot's supervisor replaces it.
    """

    def __init__(
        self, db: Database, lease_seconds: float, memory_bytes: int, heartbeat: Callable[[], None]
    ) -> None:
        self._db, self._lease, self._heartbeat = db, lease_seconds, heartbeat
        self._process = psutil.Process()
        self._memory_bytes = memory_bytes
        self._most_resident = self._process.memory_info().rss + MEMORY_MARGIN + memory_bytes
        self._reported_at = time.monotonic()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="keeper", daemon=True)
        self.attempt: Attempt | None = None
        self.stopping_since: float | None = None
        self._thread.start()

    def stop(self) -> None:
        """Safe in a signal handler."""
        self.stopping_since = self.stopping_since or time.monotonic()

    def should_stop(self) -> bool:
        return bool(self.stopping_since or (self.attempt and self.attempt.lost_at))

    def close(self) -> None:
        self._closed.set()
        self._thread.join(STOP_GRACE_SECONDS)

    def _watch(self) -> None:
        while not self._closed.wait(TICK_SECONDS):
            now, attempt = time.monotonic(), self.attempt
            try:
                if self.stopping_since and now - self.stopping_since > STOP_GRACE_SECONDS:
                    self._exit("stopping", self._hand_back)
                if attempt:
                    self._keep(attempt, now)
                if now - self._reported_at > self._lease / 3:
                    self._heartbeat()
                    self._reported_at = now
            except OUTAGE as error:
                log.warning("database unreachable", error=str(error).splitlines()[0])
                self._closed.wait(min(1.0, self._lease / 10))
            except Exception:
                log.exception("keeper failed")
                self._closed.wait(1.0)

    def _keep(self, attempt: Attempt, now: float) -> None:
        claim = attempt.claim
        if self._process.memory_info().rss > self._most_resident:
            error = (
                f"The run needed more than its slot's {size_text(self._memory_bytes)} of memory. "
                "Make it smaller, or run fewer slots on that machine."
            )
            self._exit("out of memory", lambda: attempts.fail(self._db, claim, error))
        if attempt.lost_at:
            if now - attempt.lost_at > self._lease:
                self._exit("a step outlived its run", lambda: None)
            return
        if now - attempt.renewed_at > self._lease / 3:
            attempts.renew(self._db, claim, self._lease)
            attempt.renewed_at = now
        if now - attempt.checked_at > CHECK_SECONDS:
            attempt.checked_at = now
            if not attempts.is_held(self._db, claim):
                attempt.lost_at = now

    def _hand_back(self) -> None:
        if attempt := self.attempt:
            attempts.hand_back(self._db, attempt.claim)

    def _exit(self, reason: str, last_word: Callable[[], None]) -> NoReturn:
        log.warning("slot exits", reason=reason)
        with suppress(*OUTAGE):
            last_word()
        os._exit(1)
