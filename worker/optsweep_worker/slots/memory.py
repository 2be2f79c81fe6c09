"""Decides when a slot's process holds too much memory, and whether its run is to blame."""

from contextlib import suppress
from pathlib import Path

import psutil

from optsweep_core.domain.limits import size_text
from optsweep_core.machine import LIBRARY_BYTES

# The machine must keep this much free, and a share of what the slot holds besides.
# So as memory runs out, the largest slot gives way first, and that may spare the others.
RESERVE = 256 * 2**20
RESERVE_SHARE = 0.05


class MemoryWatch:
    def __init__(self, slot_bytes: int) -> None:
        self._slot_bytes, self._process = slot_bytes, psutil.Process()
        self._at_start = self._held()
        self._run: object = None
        self._grown = self._before_run = 0
        # Should Linux run out between two checks, let it end this process and not the database.
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("500")

    def excess(self, run: object) -> str | None:
        """Why the process must end, if it must. `run` stands for whatever it executes now."""
        if run is not self._run:
            self._run, self._before_run = run, self._grown
        self._grown = grown = self._held() - self._at_start
        # Libraries load when a run first needs them, and are no fault of that run.
        if grown <= LIBRARY_BYTES:
            return None
        if grown > LIBRARY_BYTES + self._slot_bytes:
            return (
                f"The run needed more than its slot's {size_text(self._slot_bytes)} of memory. "
                "Make it smaller, or run fewer slots on that machine."
            )
        if psutil.virtual_memory().available < RESERVE + RESERVE_SHARE * grown:
            return (
                f"The machine ran out of memory while the run held {size_text(grown)}. "
                "Make it smaller, or run less beside it on that machine."
            )
        return None

    def spare_bytes(self) -> int:
        """What would be left if the run under way were in memory twice, as it is for a trial."""
        own = max(self._grown - self._before_run - LIBRARY_BYTES, 0)
        allowed = LIBRARY_BYTES + self._slot_bytes - self._grown
        return min(allowed, psutil.virtual_memory().available - RESERVE) - own

    def _held(self) -> int:
        """Without the libraries' files, which slots share and the system can drop at any time."""
        memory = self._process.memory_info()
        return memory.rss - getattr(memory, "shared", 0)  # macOS does not tell them apart.

    @property
    def run_is_to_blame(self) -> bool:
        """False if most of the memory is left over from earlier runs."""
        return self._before_run < self._grown / 2
