"""Notices that a plug-in has changed since this process loaded it.

A plug-in is more than its source. It may have read a file of settings, imported a module by name or
loaded a compiled library. Python's audit events name each such file as it is read.
"""

import hashlib
import importlib.util
import os
import stat
import sys
import time
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from optsweep_core.storage.claims import Claim
from optsweep_core.version import ROOT

# Looking at every file can cost more than a run, so within one sweep it is done this rarely.
RECHECK_SECONDS = 10.0
# These change as the system runs, or as other slots compile.
VOLATILE_FOLDERS, VOLATILE_ENDINGS = ("/proc/", "/sys/", "/dev/"), (".nbi", ".nbc")
# The libraries' versions stand for their own files. Of the rest, so many are read, and so far.
LIBRARY_FOLDERS = (f"{sys.prefix}/", f"{sys.base_prefix}/", f"{ROOT}/", "/usr/", "/etc/")
MOST_FILES, DIGESTED_BYTES = 1000, 2**24

Stamp = tuple[int, int, int] | None


class PluginWatch:
    """Make it before the plug-ins are loaded."""

    def __init__(self, *, enabled: bool) -> None:
        self._stamps: dict[str, Stamp] = {}
        self._trusted_until: dict[tuple[int, int], float] = {}
        if enabled:
            sys.addaudithook(self._on_event)

    def is_stale(self, claim: Claim) -> bool:
        """Every new sweep, and every retry, is checked before its first run of a plug-in."""
        occasion, now = (claim.sweep.id, claim.attempt), time.monotonic()
        if now < self._trusted_until.get(occasion, 0):
            return False
        self._trusted_until = {key: end for key, end in self._trusted_until.items() if end > now}
        self._trusted_until[occasion] = now + RECHECK_SECONDS
        return any(_stamp(path) != stamp for path, stamp in self._stamps.copy().items())

    def digests(self) -> dict[str, str]:
        """Of the files that have been read. One that has changed since can match no other."""
        own = (
            pair for pair in self._stamps.copy().items() if not pair[0].startswith(LIBRARY_FOLDERS)
        )
        return {
            path: _digest(path, stamp) if stamp == _stamp(path) else "changed"
            for path, stamp in islice(own, MOST_FILES)
            if stamp
        }

    @staticmethod
    def has_other_files(digests: dict[str, str]) -> bool:
        """Another machine may keep them elsewhere, so one that is missing here proves nothing."""
        stamps = {path: stamp for path in digests if (stamp := _stamp(path))}
        return any(_digest(path, stamp) != digests[path] for path, stamp in stamps.items())

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if not arguments[2] & (os.O_WRONLY | os.O_RDWR):
                self._remember(arguments[0])
        elif event == "ctypes.dlopen":
            self._remember(arguments[0])
        elif event == "import":  # Only that of a compiled module has a file's name.
            self._remember(arguments[1])

    def _remember(self, file: object) -> None:
        if not isinstance(file, str | bytes | os.PathLike):
            return
        path = os.path.abspath(os.fsdecode(file))  # noqa: PTH100 - Path is slow for a hook
        if path.endswith(".pyc"):
            with suppress(ValueError):
                path = importlib.util.source_from_cache(path)
        volatile = path.startswith(VOLATILE_FOLDERS) or path.endswith(VOLATILE_ENDINGS)
        if not volatile and path not in self._stamps:
            self._stamps[path] = _stamp(path)


@lru_cache(maxsize=2 * MOST_FILES)
def _digest(path: str, stamp: tuple[int, int, int]) -> str:
    with suppress(OSError), Path(path).open("rb") as file:
        return f"{stamp[1]} {hashlib.blake2b(file.read(DIGESTED_BYTES), digest_size=8).hexdigest()}"
    return "unreadable"


def _stamp(path: str) -> Stamp:
    """It changes whenever the file is written, replaced, made or removed."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((found := os.stat(path)).st_mode):  # noqa: PTH116
            return found.st_ino, found.st_size, found.st_ctime_ns
    return None
