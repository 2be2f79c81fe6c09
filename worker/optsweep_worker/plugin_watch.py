"""Notices that an installed plug-in was edited or upgraded after this process loaded it."""

import time
from collections.abc import Iterable
from importlib import metadata

from optsweep_core.storage.claims import Claim
from optsweep_core.training.plugins import ENTRY_POINTS
from optsweep_core.training.sources import digest_of

# Reading the sources can cost more than a run, so within one sweep it is done this rarely.
RECHECK_SECONDS = 10.0


class PluginWatch:
    def __init__(self, names: Iterable[str]) -> None:
        self._loaded = {name: _on_disk(name) for name in names}
        self._trusted_until: dict[tuple[str, int, int], float] = {}

    def is_stale(self, claim: Claim) -> bool:
        """Every new sweep, and every retry, is checked before its first run."""
        name, now = claim.factors.optimizer_name, time.monotonic()
        occasion = name, claim.sweep.id, claim.attempt
        if name not in self._loaded or now < self._trusted_until.get(occasion, 0):
            return False
        self._trusted_until = {key: end for key, end in self._trusted_until.items() if end > now}
        self._trusted_until[occasion] = now + RECHECK_SECONDS
        return _on_disk(name) != self._loaded[name]


def _on_disk(name: str) -> list[str]:
    return [
        digest_of([entry.module], f"{entry.value} {entry.dist and entry.dist.version}")
        for entry in metadata.entry_points(group=ENTRY_POINTS, name=name)
    ]
