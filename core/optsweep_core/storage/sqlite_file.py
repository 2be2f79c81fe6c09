"""The file of a SQLite database, and the disk that it is on."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

# Nothing that makes the database grow is written once the disk has less than twice this free.
# A file of this size is kept beside it, and given up then, so that a delete can still be written.
RESERVE_BYTES, SMALLEST_DISK_IN_RESERVES = 8 * 2**20, 32
MENDED: dict[tuple[int, ...], tuple[int, ...]] = {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}


def has_checkpoint_race(version: tuple[int, ...]) -> bool:
    """Whether a checkpoint can lose what another connection commits at that moment.

    SQLite calls this the WAL-reset bug. It was mended in 3.51.3, and in two older lines.
    """
    return version < MENDED.get(version[:2], (3, 51, 3))


class SqliteFile:
    def __init__(self, path: str) -> None:
        self.path, self._reserve = Path(path), Path(f"{path}-reserve")

    def spare_bytes(self) -> int:
        """By how much the database may grow. Below 0, its disk counts as full."""
        free, reserve = self._disk()
        return free + reserve * self._reserve.exists() - 2 * reserve

    def tend_reserve(self) -> None:
        with suppress(OSError):
            if self.spare_bytes() < 0:
                self._reserve.unlink(missing_ok=True)
            elif not self._reserve.exists():
                # Zeros would take no room on a disk that compresses.
                self._reserve.write_bytes(os.urandom(self._disk()[1]))

    def is_writable(self) -> bool:
        return all(os.access(path, os.W_OK) for path in (self.path, self.path.parent))

    def is_write_locked(self) -> bool:
        """Whether someone has kept the one write lock for the last two seconds."""
        with closing(sqlite3.connect(self.path, timeout=2)) as connection:
            try:
                connection.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return True
        return False

    def _disk(self) -> tuple[int, int]:
        """What is free, and the size of the reserve."""
        total, _, free = shutil.disk_usage(self.path.parent)
        return free, min(RESERVE_BYTES, total // SMALLEST_DISK_IN_RESERVES)
