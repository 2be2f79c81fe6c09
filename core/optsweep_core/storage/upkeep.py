"""Checks a database, moves SQLite's log into its file, and gives freed space back to the disk."""

import errno
from contextlib import suppress

from sqlalchemy import exc

from optsweep_core.storage import faults
from optsweep_core.storage.database import Database

PAGES_AT_ONCE = 256
INCREMENTAL = 2


def require_health(db: Database) -> None:
    """Raises an error with the cause, unless results could be stored now."""
    if db.fault:
        raise exc.OperationalError(None, None, db.fault)
    with db.connect() as connection:
        connection.exec_driver_sql("SELECT 1 FROM sweeps LIMIT 1").all()
    require_writable(db)
    db.require_room(0)


def require_writable(db: Database) -> None:
    with db.connect() as connection:
        if db.file:
            writable = db.file.is_writable()
        else:
            writable = connection.exec_driver_sql("SHOW transaction_read_only").scalar() == "off"
    if not writable:
        raise faults.as_outage(errno.EROFS)


def check_pages(db: Database) -> None:
    """Read the whole file. Damage shows in `require_health` from then on."""
    if not db.file:
        return
    with suppress(*faults.OUTAGE), db.connect() as connection:
        if connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
            db.note_damage()


def checkpoint(db: Database) -> None:
    """Where SQLite's own checkpoints could race with a writer, ours keep all writers out."""
    with db.connect() as connection, db.transaction():
        connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()


def allow_shrinking(db: Database) -> None:
    """A file from an earlier release must be written anew for that, once there is room to."""
    if not db.file:
        return
    with db.connect() as connection:
        mode = connection.exec_driver_sql("PRAGMA auto_vacuum").scalar()
        if mode == INCREMENTAL or db.file.spare_bytes() < 2 * db.file.path.stat().st_size:
            return
        with suppress(*faults.OUTAGE):  # The next start tries again.
            connection.exec_driver_sql(f"PRAGMA auto_vacuum={INCREMENTAL}")
            connection.exec_driver_sql("VACUUM")


def shrink(db: Database) -> bool:
    """Give some free pages back. False if there are no more to give."""
    with db.connect() as connection:
        if not db.file:
            connection.exec_driver_sql("VACUUM (SKIP_LOCKED) runs, traces, dataset_chunks")
            return False

        def free_pages() -> int:
            return int(connection.exec_driver_sql("PRAGMA freelist_count").scalar_one())

        if before := free_pages():
            # Each page that moves goes through the log, which a full disk has little room for.
            most = max(min(db.file.spare_bytes() // 2**16, 16 * PAGES_AT_ONCE), PAGES_AT_ONCE)
            with db.direct.cursor() as cursor:
                db.direct.run_script(cursor, f"PRAGMA incremental_vacuum({most})")
            checkpoint(db)
        return free_pages() < before
