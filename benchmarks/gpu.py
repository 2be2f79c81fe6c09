"""On CUDA: cohorts against JAX, and single runs against a plain PyTorch loop, on the same card.

`python -m benchmarks.gpu cpu` tries the cohorts' part on torch's CPU tensors.
"""

import itertools
import os
import sys
from pathlib import Path

import numpy as np
import torch

from benchmarks import own_models
from benchmarks.report import speedup, timed
from benchmarks.training import against_plain_loop
from optsweep_core.devices.cuda import Gpu
from optsweep_core.domain.runs.records import RunInput
from optsweep_core.planning.spec import parse_spec
from optsweep_core.training.executor import Executor

SMALL_MODEL = Path(__file__).with_name("small_model.py")
CASES = [
    {"n_samples": 10_000, "n_features": 100},
    {"n_samples": 200_000, "n_features": 1_000},
    {"n_samples": 200_000, "n_features": 1_000, "model": "logistic"},
    {"n_samples": 100_000, "n_features": 100, "model": "mlp", "width": 256, "depth": 2},
]


def inputs_of(executor: Executor, spec: dict) -> list[RunInput]:
    return [RunInput(run) for run in parse_spec(spec, plugins=executor.plugins).grid.runs()]


def in_cohorts(executor: Executor, runs: list[RunInput]) -> list:
    """Each run's losses, as one slot would compute them."""
    losses = []
    for _, alike in itertools.groupby(runs, lambda run: run.factors.optimizer_name):
        alike = list(alike)
        room = executor.room_for(alike[0])
        for cohort in itertools.batched(alike, room.most if room else 1):
            done = executor.execute_together(cohort) if room else [executor.execute(*cohort)]
            losses += [trace["loss"] for _, trace in done]
    return losses


def grids(executor: Executor) -> None:
    # JAX would take most of the card's memory for itself.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    from benchmarks.jax_grids import GRIDS, with_jax

    for name, spec in GRIDS.items():
        runs = inputs_of(executor, spec)
        in_cohorts(executor, runs)
        ours, losses = timed(lambda given=runs: in_cohorts(executor, given))
        compiling, training, expected = with_jax(spec)
        np.testing.assert_allclose(losses[0][:-1], expected[0], 1e-2)
        speedup(f"{name}, trained and not stored", ours=ours, peer=compiling + training, must=2)
        speedup("  against its training alone", ours=ours, peer=training)


def users_model(executor: Executor) -> None:
    rates = {"min": 1e-4, "max": 0.01, "count": 32, "scale": "log"}
    spec = {"n_samples": 256, "n_features": 10, "condition_number": 10, "dtype": "float32"}
    runs = inputs_of(executor, spec | {"model": "small_model", "optimizer": "adam", "lr": rates})
    in_cohorts(executor, runs)
    ours, losses = timed(lambda: in_cohorts(executor, runs))
    peer, alone = timed(lambda: [executor.execute(run)[1]["loss"] for run in runs])
    np.testing.assert_allclose(losses, alone, 1e-2)
    speedup("32 rates of a small plug-in model, against each alone", ours=ours, peer=peer)


def main() -> None:
    if sys.argv[1:] != ["cpu"] and not torch.cuda.is_available():
        print("GPU: not measured, since this machine has none")
        return
    executor = Executor(
        "cpu" if sys.argv[1:] else "cuda:0", memory_bytes=2**34, plugin_files=[SMALL_MODEL]
    )
    if sys.argv[1:]:
        executor.device = Gpu("cpu")
    print(f"Device: {executor.hardware}")
    grids(executor)
    users_model(executor)
    if sys.argv[1:]:
        return
    for case in CASES:
        keys = {"device": "cuda", "dtype": "float32", "optimizer": "adam", **case}
        against_plain_loop(executor, None, steps=100, **keys)
        against_plain_loop(executor, None, batch_size=500, steps=3, **keys)
    for case in own_models.CASES:
        own_models.compare_time(case, "cuda:0")


if __name__ == "__main__":
    main()
