"""Notices that a worker has had nothing to do for long enough, so that its job can end."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from optsweep_core.storage import workers
from optsweep_core.storage.database import Database

# A waiting run may take this long to reach a worker that has just started.
DISPATCH_SECONDS = 2.0


@dataclass(frozen=True)
class Idleness:
    db: Database
    seconds: float
    mark: Path
    """Each slot touches this file once it is ready, and after each of its runs."""

    def has_lasted(self, slot_ids: Collection[str]) -> bool:
        if not self.mark.exists() or time.time() - self.mark.stat().st_mtime < self.seconds:
            return False
        own = [slot for slot in workers.list_workers(self.db) if slot.id in slot_ids]
        # A slot that is not listed yet is still starting.
        if len(own) < len(slot_ids) or any(slot.run_id for slot in own):
            self.mark.touch()
            return False
        return True


@contextmanager
def watching_idleness(db: Database, seconds: float) -> Iterator[Idleness]:
    with TemporaryDirectory(prefix="optsweep-worker-") as folder:
        yield Idleness(db, max(seconds, DISPATCH_SECONDS), Path(folder, "last-work"))
