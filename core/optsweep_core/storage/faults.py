"""What can go wrong with a database, in words that say what to do about it."""

import errno
import os

from sqlalchemy import exc

from optsweep_core.domain.errors import DiskFull, Unavailable, UserError

OUTAGE = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)
"""The errors after which the same call may succeed. A transaction left idle ends in the third."""

FULL = "The database's disk is full", "Delete a sweep, or free some of that disk"
DAMAGED = "The database is damaged", "Restore a backup, or move it aside to start an empty one"
READ_ONLY = "The database is read-only", "Let this user write to it and to its folder"
NOT_WRITTEN = "The database cannot be written", "Check its disk, and this user's quota"
NOT_OPENED = "The database cannot be opened", "Check that this user can write to its folder"
NOT_REACHED = "The database cannot be reached", "Try again shortly"
# By the beginning of SQLite's name for an error, or of PostgreSQL's code.
CAUSES = {
    "SQLITE_FULL": FULL,
    "SQLITE_IOERR_SHMSIZE": FULL,
    "53100": FULL,
    "SQLITE_CORRUPT": DAMAGED,
    "XX001": DAMAGED,
    "XX002": DAMAGED,
    "SQLITE_NOTADB": ("The database's file is not a SQLite database", DAMAGED[1]),
    "SQLITE_READONLY": READ_ONLY,
    "25006": READ_ONLY,
    "SQLITE_IOERR": NOT_WRITTEN,
    "SQLITE_CANTOPEN": NOT_OPENED,
}


def lasting_cause(error: BaseException) -> tuple[str, str] | None:
    """The cause and the fix, if the error is one that waiting will not mend."""
    error = getattr(error, "orig", None) or error
    if isinstance(error, OSError):
        return {errno.ENOSPC: FULL, errno.EROFS: READ_ONLY}.get(error.errno or 0)
    code = getattr(error, "sqlite_errorname", None) or getattr(error, "sqlstate", None) or ""
    return next((found for start, found in CAUSES.items() if code.startswith(start)), None)


def explained(error: BaseException) -> UserError:
    cause, fix = found = lasting_cause(error) or NOT_REACHED
    return (DiskFull if found == FULL else Unavailable)(cause, fix=fix)


def details(error: BaseException) -> str:
    """For the log and for whoever starts a process. It may name hosts and paths."""
    own = str(getattr(error, "orig", None) or error).partition("\n")[0]
    return f"{explained(error).cause}: {own}"


def as_outage(number: int) -> exc.OperationalError:
    """An error of the system's, such as ENOSPC, for callers to ride out like the driver's."""
    return exc.OperationalError(None, None, OSError(number, os.strerror(number)))
