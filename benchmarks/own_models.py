"""The examples' models under optsweep against a plain torch loop, in time and in memory."""

import gc
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.plain_loop import EXAMPLES, function_in, plain_loop
from benchmarks.report import figure, timed
from optsweep_core.domain.runs.records import RunInput
from optsweep_core.planning.spec import parse_spec
from optsweep_core.training.executor import Executor

# A model, its options, the steps and the batch size. Each is there as shown, and far larger.
CASES = [
    ("matrix_factorization", {}, 500, None),
    ("small_cnn", {}, 10, 64),
    ("char_transformer", {}, 5, 32),
    ("matrix_factorization", {"size": 1000, "rank": 20}, 10, None),
    ("small_cnn", {"channels": 64}, 2, 256),
    ("char_transformer", {"width": 256, "layers": 4}, 1, 16),
]
ROUNDS = 5


def sides(case: tuple, device: str = "cpu") -> tuple[Callable[[], float], ...]:
    """Ours and the peer. Each builds the model, trains it in float32, and gives the last loss."""
    name, options, steps, batch_size = case
    file, keys = EXAMPLES / f"{name}.py", {"steps": steps, "batch_size": batch_size}
    if device == "cpu":
        torch.set_num_threads(1)
    executor = Executor(device, memory_bytes=2**32, plugin_files=[file])
    document = {"model": {"name": name, **options}, "optimizer": "adam", "lr": 1e-3, **keys}
    document |= {"dtype": "float32", "device": device.partition(":")[0]}
    (factors,) = parse_spec(document, plugins=executor.plugins).grid.runs()
    function = partial(function_in(file, name), **options)
    loop = partial(plain_loop, function, torch.optim.Adam, dtype=torch.float32, device=device)
    return (
        lambda: executor.execute(RunInput(factors, record_every=1))[0].final_loss,
        lambda: loop(modeless=batch_size is None, **keys)["loss"][-1],
    )


def compare_time(case: tuple, device: str = "cpu") -> None:
    """The sides take turns, so that the machine's noise falls on both."""
    both = sides(case, device)
    np.testing.assert_allclose(*(side() for side in both), rtol=0.01)
    ours, peer = np.median([[timed(side)[0] for side in both] for _ in range(ROUNDS)], axis=0)
    what = f"{case[0]} {case[1] or ''}: time over the plain loop's {peer:.3g} s"
    figure(what, ours / peer, "×", at_most=1.1)


def compare_memory(number: int) -> None:
    """Each side has a process of its own, whose allocator returns what is freed."""
    command = [sys.executable, "-m", "benchmarks.own_models", str(number)]
    env = os.environ | {"MALLOC_MMAP_THRESHOLD_": "16384", "MALLOC_TRIM_THRESHOLD_": "0"}
    ours, peer = (float(subprocess.check_output([*command, side], env=env)) for side in "01")
    figure(f"  Memory over the plain loop's {peer:.3g} MB", ours / peer, "×", at_most=1.1)


def megabytes_of(side: Callable[[], float]) -> float:
    """The rise to the peak of a second run, the first having loaded the libraries."""

    def status(field: str) -> float:
        lines = Path("/proc/self/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    side()
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    side()
    return status("VmHWM") - before


def main() -> None:
    for number, case in enumerate(CASES):
        compare_time(case)
        if case[1]:  # As shown, a run's few megabytes are lost in the allocator's own.
            compare_memory(number)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(megabytes_of(sides(CASES[int(sys.argv[1])])[int(sys.argv[2])]))
    else:
        main()
