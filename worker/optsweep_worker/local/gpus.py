"""Counts this machine's GPUs."""

import subprocess
import sys

SCRIPT = "import torch; print(torch.cuda.device_count())"


def count_gpus() -> int:
    """In a process of its own, since torch would stay in the memory of whoever imports it."""
    return int(subprocess.check_output([sys.executable, "-P", "-c", SCRIPT]).split()[-1])
