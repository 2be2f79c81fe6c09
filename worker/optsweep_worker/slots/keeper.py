"""The threads that keep a slot's lease and watch its process while it computes."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NoReturn

import structlog

from optsweep_core.settings import Settings
from optsweep_core.storage import attempts, workers
from optsweep_core.storage.claims import Claim
from optsweep_core.storage.database import Database
from optsweep_core.storage.faults import OUTAGE, details
from optsweep_worker.slots.memory import MemoryWatch
from optsweep_worker.slots.picker import Picker
from optsweep_worker.slots.saving import Saving

log = structlog.get_logger()

TICK_SECONDS = 0.1
CHECK_SECONDS = 0.25
LOOK_SECONDS = 1.0
STOP_GRACE_SECONDS = 2.0
LAST_WORD_SECONDS = 2.0


@dataclass
class Attempt:
    claims: list[Claim]
    """In their sweep's order. There are several once a cohort has joined the first."""
    saving: Saving | None = None
    """Only a run that goes alone has it."""
    breaks_up: bool = False
    """Whether a cohort, which cannot be saved, must drop its work for another sweep."""
    began_at: float = field(default_factory=time.monotonic)
    looked_at: float = 0.0
    checked_at: float = field(default_factory=time.monotonic)
    renewed_at: float = field(default_factory=time.monotonic)
    lost_at: float | None = None

    @property
    def gave_way(self) -> bool:
        return self.breaks_up or bool(self.saving and self.saving.gave_way)

    @property
    def saves_first(self) -> bool:
        return bool(self.saving and self.saving.is_leaving)

    @property
    def ids(self) -> dict[str, object]:
        claim = self.claims[0]
        ids: dict[str, object] = {
            "sweep_id": claim.sweep.id,
            "run_id": claim.run_id,
            "attempt": claim.attempt,
        }
        return ids | {"run_ids": [one.run_id for one in self.claims]} if self.claims[1:] else ids


class Keeper:
    """Renews the lease, reports the slot alive, and notices when the run must stop.

    A step cannot be interrupted from another thread. So where one does not return, or eats
    the machine's memory, the keeper ends the process, and the slot's parent replaces it.
    That guard has a thread of its own, because the database may keep the other one waiting.
    """

    def __init__(
        self, db: Database, settings: Settings, picker: Picker, memory: MemoryWatch
    ) -> None:
        self._db, self._settings, self._picker, self._memory = db, settings, picker, memory
        self._worker_id, self._lease = picker.terms.worker, settings.lease_seconds
        self._closed = threading.Event()
        self._threads: list[threading.Thread] = []
        self.attempt: Attempt | None = None
        self.stopping_since: float | None = None

    def start(self, heartbeat: Callable[[], None]) -> None:
        os.register_at_fork(after_in_child=self._disown)
        self._threads = [
            threading.Thread(target=self._keep, args=[heartbeat], name="keeper", daemon=True),
            threading.Thread(target=self._guard, name="guard", daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Safe in a signal handler."""
        if (attempt := self.attempt) and attempt.saving and not self.stopping_since:
            attempt.saving.save_before_leaving()
        self.stopping_since = self.stopping_since or time.monotonic()

    def should_stop(self) -> bool:
        if (attempt := self.attempt) is None:
            return bool(self.stopping_since)
        if attempt.lost_at or attempt.breaks_up:
            return True
        return bool(self.stopping_since) and not attempt.saves_first

    def close(self) -> None:
        self._closed.set()
        for thread in self._threads:
            thread.join(STOP_GRACE_SECONDS)

    def _disown(self) -> None:
        """Should a plug-in's forked child return into the run, it stops at the next step."""
        self.attempt, self.stopping_since = None, time.monotonic()

    def _keep(self, heartbeat: Callable[[], None]) -> None:
        reported_at = time.monotonic()
        while not self._closed.wait(TICK_SECONDS):
            now, attempt = time.monotonic(), self.attempt
            try:
                if attempt and not attempt.lost_at:
                    self._hold(attempt, now)
                if now - reported_at > self._lease / 3:
                    heartbeat()
                    reported_at = now
            except OUTAGE as error:
                log.warning("database unavailable", error=details(error))
                self._closed.wait(min(1.0, self._lease / 10))
            except Exception:
                log.exception("keeper failed")
                self._closed.wait(1.0)

    def _hold(self, attempt: Attempt, now: float) -> None:
        if now - attempt.renewed_at > self._lease / 3:
            attempts.renew(self._db, attempt.claims, self._lease)
            attempt.renewed_at = now
        if now - attempt.checked_at > CHECK_SECONDS:
            attempt.checked_at = now
            if not attempts.is_any_held(self._db, attempt.claims):
                attempt.lost_at = time.monotonic()
        if now - attempt.began_at > CHECK_SECONDS:
            self._share_the_slot(attempt, now)

    def _share_the_slot(self, attempt: Attempt, now: float) -> None:
        slice_seconds, owes_time = self._settings.slice_seconds, False
        if now - attempt.looked_at > min(slice_seconds / 5, LOOK_SECONDS):
            attempt.looked_at, owes_time = now, self._picker.owes_time()
        if attempt.saving:
            attempt.saving.tick(now, owes_time)
        elif owes_time and attempt.claims[1:] and now - attempt.began_at > slice_seconds:
            attempt.breaks_up = True

    def _guard(self) -> None:
        while not self._closed.wait(TICK_SECONDS):
            now, attempt = time.monotonic(), self.attempt
            grace = STOP_GRACE_SECONDS
            if attempt and attempt.saves_first:
                grace = self._settings.stop_seconds - LAST_WORD_SECONDS
            if self.stopping_since and now - self.stopping_since > grace:
                self._exit("stopping", attempt)
            if attempt and attempt.lost_at and now - attempt.lost_at > self._lease:
                self._exit("a step outlived its run", attempt)
            if excess := self._memory.excess(attempt):
                # A run that is not to blame starts again in a fresh process.
                error = excess if self._memory.run_is_to_blame else None
                self._exit("out of memory", attempt, error)

    def _exit(self, reason: str, attempt: Attempt | None, error: str | None = None) -> NoReturn:
        def last_word() -> None:
            with suppress(*OUTAGE):
                if attempt and error and not attempt.claims[1:]:
                    attempts.fail(self._db, attempt.claims[0], error)
                    log.warning("run failed", error=error, **attempt.ids)
                self.stop()  # Any sooner, and the run might be handed back before it has failed.
                attempts.hand_back_all(self._db, self._worker_id)
                workers.retire(self._db, self._worker_id)

        log.warning("slot exits", reason=reason, **(attempt.ids if attempt else {}))
        speaker = threading.Thread(target=last_word)
        speaker.start()
        speaker.join(LAST_WORD_SECONDS)
        os._exit(1)
