"""Tries this machine's GPUs, in a process of its own: torch would stay in whoever imports it."""

import json
import subprocess
import sys


def try_gpus() -> list[str | None]:
    """For each GPU that torch lists, the reason that it cannot serve, or None if it can."""
    done = subprocess.run([sys.executable, "-P", "-m", __name__], capture_output=True, text=True)
    if done.returncode:
        return [f"torch ended with status {done.returncode}: {done.stderr.strip()[-200:]}"]
    found: list[str | None] = json.loads(done.stdout.splitlines()[-1])
    return found


def _why_not(index: int) -> str | None:
    """A card that is too old for this torch opens, and fails only once a kernel runs."""
    try:
        square = torch.ones(8, 8, device=f"cuda:{index}")
        (square @ square).tanh().sum().item()
    except Exception as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return None


if __name__ == "__main__":
    import torch

    print(json.dumps([_why_not(index) for index in range(torch.cuda.device_count())]))
