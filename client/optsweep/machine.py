"""What this machine has: its processors, and the optional parts of optsweep."""

import math
import os
from importlib.util import find_spec
from pathlib import Path

from optsweep_core.domain.errors import Unavailable

CGROUP_CPUS = Path("/sys/fs/cgroup/cpu.max")
# Libraries that tell each extra apart. The other two include `core`.
EXTRAS = {
    "core": ("sqlalchemy", "scipy", "celery"),
    "server": ("sqlalchemy", "fastapi", "matplotlib", "clevercsv"),
    "worker": ("sqlalchemy", "celery", "numba", "torch"),
}


def usable_cpus() -> int:
    """Those that this process may run on, within a container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota, period = CGROUP_CPUS.read_text().split() if CGROUP_CPUS.exists() else ("max", "1")
    return int(min(count or 1, math.inf if quota == "max" else math.ceil(int(quota) / int(period))))


def require_extras(work: str, *extras: str, otherwise: str = "") -> None:
    lacking = [name for name in extras if not all(map(find_spec, EXTRAS[name]))]
    if lacking:
        extra = lacking[0] if len(lacking) == 1 else "all"
        fix = f'Run `pip install ".[{extra}]"` in a clone of optsweep{otherwise}'
        raise Unavailable(f"{work} needs the `{extra}` extra, which is not installed", fix=fix)
