"""Frees what was deleted, a little at a time, and gives its space back to the disk."""

from optsweep_core.storage import control, datasets, upkeep
from optsweep_core.storage.database import Database

# A submission or an upload that has written nothing for so long has lost its server.
STALLED_SECONDS = 600.0
BUSY_SECONDS, IDLE_SECONDS = 0.01, 1.0


class Cleaner:
    """Any number may run on one database."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._may_shrink = db.sqlite  # An earlier process may have ended before it was through.

    def tick(self) -> float:
        db = self._db
        if control.purge(db, STALLED_SECONDS) or datasets.purge(db, STALLED_SECONDS):
            self._may_shrink = True
            if db.file and db.file.spare_bytes() < 0:
                upkeep.checkpoint(db)  # The log must start over, since it has no room to grow.
        elif self._may_shrink:
            self._may_shrink = upkeep.shrink(db)
        return BUSY_SECONDS if self._may_shrink else IDLE_SECONDS
