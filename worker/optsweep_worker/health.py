"""A health check for workers: `python -m optsweep_worker.health` exits with 0 or 1."""

import socket
import sys
from contextlib import closing

from optsweep_core.settings import Settings
from optsweep_core.storage import workers
from optsweep_core.storage.database import Database
from optsweep_core.storage.faults import OUTAGE, details


def complaint() -> str | None:
    """None if the database shows a live slot on this host."""
    host = socket.gethostname()
    with closing(Database(Settings())) as db:
        try:
            alive = any(slot.alive and slot.host == host for slot in workers.list_workers(db))
        except OUTAGE as error:
            return details(error)
    return None if alive else f"No slot is alive on {host}."


if __name__ == "__main__":
    sys.exit(complaint())
