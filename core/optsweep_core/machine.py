"""This machine's processors and memory, and how slots share them. It imports no library."""

import math
import os
from pathlib import Path

CGROUP_CPUS = Path("/sys/fs/cgroup/cpu.max")
CGROUP_MEMORY = Path("/sys/fs/cgroup/memory.max")
# The rest is left to the system and the server.
USABLE_SHARE = 0.75
# What a slot's interpreter holds for itself once it has loaded numba and torch. Their machine
# code takes 380 MB more, but all slots share one copy of that.
LIBRARY_BYTES = 512 * 2**20


def usable_cpus() -> int:
    """Those that this process may run on, within a container's quota."""
    quota, period = CGROUP_CPUS.read_text().split() if CGROUP_CPUS.exists() else ("max", "1")
    allowed = math.inf if quota == "max" else math.ceil(int(quota) / int(period))
    return int(min(os.process_cpu_count() or 1, allowed))


def usable_memory() -> int:
    """The bytes that all slots together may hold, within a container's limit."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if CGROUP_MEMORY.exists() and (limit := CGROUP_MEMORY.read_text().strip()).isdigit():
        total = min(total, int(limit))
    return int(USABLE_SHARE * total)


def default_slots() -> int:
    """One for each CPU, as long as each has as much memory for its runs as its libraries take."""
    return max(min(usable_cpus(), usable_memory() // (2 * LIBRARY_BYTES)), 1)


def run_memory(slots: int) -> int:
    """The bytes that one run may use: its slot's share, less the libraries.

    Whoever asks for more slots than `default_slots` counts on some of them not loading torch.
    Their runs keep half of the share.
    """
    share = usable_memory() // max(slots, 1)
    return max(share - LIBRARY_BYTES, share // 2)
