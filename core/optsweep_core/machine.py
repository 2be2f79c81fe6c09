"""This machine's processors and memory, and how slots share them. It imports no library."""

import math
import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

CPU_INFO = Path("/proc/cpuinfo")
OWN_GROUPS, ALL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The rest is left to the system and the server.
USABLE_SHARE = 0.75
# What a slot's interpreter holds for itself once it has loaded numba and torch. Their machine
# code takes 380 MB more, but all slots share one copy of that.
LIBRARY_BYTES = 512 * 2**20


def processor_name() -> str:
    if sys.platform == "darwin":
        command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.check_output(command, text=True).strip()
    lines = CPU_INFO.read_text().splitlines() if CPU_INFO.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(models, platform.processor() or platform.machine())


def usable_cpus() -> int:
    """Those that this process may run on, within the limits of a container, a unit or a job."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    limits = [len(allowed) or os.cpu_count() or 1]
    limits += filter(None, [_from_slurm("CPUS_PER_TASK") or _from_slurm("CPUS_ON_NODE")])
    for group in _control_groups("cpu"):
        if numbers := _numbers_in(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            limits.append(math.ceil(numbers[0] / numbers[1]))
    return min(limits)


def usable_memory() -> int:
    """The bytes that all slots together may hold, within those same limits."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    megabytes = _from_slurm("MEM_PER_NODE") or _from_slurm("MEM_PER_CPU") * usable_cpus()
    limits += [megabytes * 2**20] if megabytes else []
    for group in _control_groups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _numbers_in(group, name)
    return int(USABLE_SHARE * min(limits))


def _from_slurm(name: str) -> int:
    """Many clusters tell a job its allocation, and do not enforce it. 0 stands for no limit."""
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdigit() else 0


def _control_groups(controller: str) -> Iterator[Path]:
    """The process's own group and all above it, in either version of Linux's hierarchy."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controllers, own = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            path = Path(own.lstrip("/"))
            yield from (ALL_GROUPS / controllers / part for part in (path, *path.parents))


def _numbers_in(group: Path, *names: str) -> list[int]:
    """Of those files that exist. There are none if one says `max` or -1, which is no limit."""
    files = [group / name for name in names if os.access(group / name, os.R_OK)]
    words = [word for file in files for word in file.read_text().split()]
    return list(map(int, words)) if all(map(str.isdigit, words)) else []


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
