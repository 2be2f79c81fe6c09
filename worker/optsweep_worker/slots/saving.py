"""Decides when a run that goes alone is saved, and when it then leaves its slot."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import structlog

from optsweep_core.interrupts import Stopped
from optsweep_core.settings import Settings
from optsweep_core.storage import snapshots
from optsweep_core.storage.claims import Claim
from optsweep_core.storage.database import Database
from optsweep_core.storage.faults import OUTAGE, details
from optsweep_core.storage.snapshots import Origin
from optsweep_core.training.snapshots.saver import Saved
from optsweep_worker.slots.plugin_watch import PluginWatch

log = structlog.get_logger()

# After a save or a resumption, a run works this many times as long before it is saved again.
WORK_FOR_EACH_SAVE = 25
# On a stop, less work than this is done again, which is no dearer than saving it.
WORTH_SAVING_SECONDS = 1.0
# A snapshot is in memory so many times over while it is copied, packed and sent.
COPIES = 4


@dataclass(frozen=True)
class SavingTerms:
    """What is the same for all the runs of a slot."""

    db: Database
    settings: Settings
    hardware: str
    persist: Callable[[Callable[[], Any]], Any]
    spare_memory: Callable[[], int]
    owes_time: Callable[[], bool]


class Saving:
    """The training loop's `Depot`. The keeper's thread calls `tick`."""

    def __init__(
        self, terms: SavingTerms, claim: Claim, versions: dict[str, str], files: PluginWatch | None
    ) -> None:
        """`files` is given if the run's plug-ins may depend on more than `versions` covers."""
        self._terms, self._claim, self._versions, self._files = terms, claim, versions, files
        self.wanted = self.is_leaving = self.gave_way = self._was_owing = False
        self.has_row = self._may_resume = claim.attempt > 1
        """Whether the database may hold a snapshot of this run."""
        self._earlier: Origin | None = None
        self._began = self._saved_at = time.monotonic()
        self._may_save_at = self._may_give_way_at = math.inf
        self._refusal: str | None = None

    @property
    def hardware(self) -> list[str]:
        """All on which its kept work was done."""
        return sorted({self._terms.hardware, *(self._earlier.hardware if self._earlier else ())})

    def tick(self, now: float, owes_time: bool) -> None:
        is_due = now > max(
            self._saved_at + self._terms.settings.checkpoint_seconds, self._may_save_at
        )
        if not self.wanted:
            self._was_owing = owes_time and self._may_give_way(now)
            if is_due or self._was_owing:
                self.wanted = True

    def save_before_leaving(self) -> None:
        """`is_leaving` then says whether it will. This is safe in a signal handler."""
        least = min(WORTH_SAVING_SECONDS, self._terms.settings.checkpoint_seconds)
        is_training = math.isfinite(self._may_save_at)
        if is_training and not self._refusal and time.monotonic() - self._saved_at > least:
            self.is_leaving = self.wanted = True

    def earlier_snapshot(self) -> bytes | None:
        may_resume, self._may_resume, self._earlier = self._may_resume, False, None
        terms = self._terms
        found = may_resume and terms.persist(lambda: snapshots.load(terms.db, self._claim))
        if not found:
            return None
        origin, content = found
        if origin.versions != self._versions or PluginWatch.has_other_files(origin.files):
            self._log("snapshot ignored: other code made it")
            return None
        self._earlier = origin
        return bytes(content)

    def most_bytes(self) -> int:
        terms = self._terms
        return max(min(terms.settings.max_snapshot_bytes, terms.spare_memory() // COPIES), 0)

    def note_start(self, resuming_seconds: float | None) -> None:
        self._may_save_at = time.monotonic() + WORK_FOR_EACH_SAVE * (resuming_seconds or 0)
        self._may_give_way_at = self._may_save_at
        if self._earlier and resuming_seconds is not None:
            spent, terms = self._earlier.seconds, self._terms
            with suppress(*OUTAGE):
                snapshots.count_toward_deadline(terms.db, self._claim, spent)
            self._log("run resumed", seconds=round(resuming_seconds, 4))

    def keep(self, saved: Saved) -> None:
        if saved.refusal and not self._refusal:
            self._log("run cannot be saved", reason=saved.refusal)
        self._refusal, self.has_row = saved.refusal, True
        is_stored = self._store(saved)
        self._saved_at = now = time.monotonic()
        self._may_save_at = now + WORK_FOR_EACH_SAVE * (now - saved.since)
        self.wanted = False
        if is_stored and saved.snapshot:
            self._log("run saved", bytes=len(saved.snapshot), seconds=round(now - saved.since, 4))
            # Another slot may have taken the waiting runs meanwhile.
            with suppress(*OUTAGE):
                self.gave_way = self._may_give_way(now) and self._terms.owes_time()
        if self.is_leaving or self.gave_way:
            raise Stopped
        if self._was_owing:  # That save was in vain, so the next must be paid for first.
            self._may_give_way_at = self._may_save_at

    def _may_give_way(self, now: float) -> bool:
        slice_end = self._began + self._terms.settings.slice_seconds
        return not self._refusal and now > max(slice_end, self._may_give_way_at)

    def _store(self, saved: Saved) -> bool:
        """The run does not wait out an outage, since a later save will do as well."""
        seconds = time.monotonic() - self._began + (self._earlier.seconds if self._earlier else 0)
        files = self._files.digests() if self._files else {}
        origin = Origin(self._versions, files, self.hardware, seconds)
        try:
            return snapshots.save(
                self._terms.db, self._claim, saved.trace, origin, saved.snapshot, saved.refusal
            )
        except OUTAGE as error:
            self._log("run not saved", error=details(error))
            return False

    def _log(self, event: str, **fields: object) -> None:
        log.info(event, sweep_id=self._claim.sweep.id, run_id=self._claim.run_id, **fields)
