"""Stopping, caching and memory."""

import subprocess
import sys
import threading
import tracemalloc
from itertools import count

import numpy as np
import pytest

from optsweep_core.datasets import store
from optsweep_core.domain.runs.records import RunInput
from optsweep_core.interrupts import Stopped
from optsweep_core.linalg.triangle import triangle
from optsweep_core.models import MODELS
from optsweep_core.optimizers import OPTIMIZERS
from optsweep_core.planning.memory import run_bytes
from optsweep_core.training.executor import Executor
from tests.training.support import Bench, grid, numbers


@pytest.mark.parametrize(
    "keys",
    [
        {"steps": 1e6},
        {"steps": 1, "optimizer": {"name": "lbfgs", "max_iter": 1e6, "lr": 1e-3}},
        {"steps": 1, "optimizer": "adam", "batch_size": 1},
        {"steps": 1, "engine": "rows", "n_samples": 1e6},
    ],
    ids=["between steps", "within a step", "within an epoch", "while drawing rows"],
)
def test_a_run_stops_when_asked(bench, keys):
    bench.run(**keys | {"steps": 1, "n_samples": 20, "optimizer": "sgd"})
    calls = count()
    with pytest.raises(Stopped):
        bench.executor.execute(RunInput(grid(**keys)[0]), lambda: next(calls) > 20)
    assert next(calls) < 25


def test_a_problem_whose_drawing_was_stopped_is_drawn_afresh(bench):
    (factors,) = grid(engine="rows", n_samples=30_000, steps=2)
    for patience in (2, 8):
        calls = count()
        with pytest.raises(Stopped):
            bench.executor.execute(RunInput(factors), lambda c=calls, p=patience: next(c) > p)
    resumed = bench.executor.execute(RunInput(factors))[0]
    assert numbers(resumed) == numbers(Bench().executor.execute(RunInput(factors))[0])


def test_other_threads_run_during_a_factorization():
    """A lease is renewed by a thread, which a routine that held the GIL would starve."""
    block = np.asfortranarray(np.eye(1500) + 1)
    factorizing = threading.Thread(target=triangle, args=([block], 3000, 1500))
    factorizing.start()
    seen_midway = False
    while factorizing.is_alive():
        seen_midway |= bool(block[0, 0] != 2 and block[-1, -1] == 2)
    assert seen_midway


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "keys",
    [
        {"n_samples": 1e9, "n_features": 600, "optimizer": "adam"},
        {"n_samples": 600, "n_features": 600, "optimizer": "newton", "l2": 1, "intercept": True},
        {"n_samples": 900, "n_features": 600, "model": "logistic", "l2": 1, "standardize": True},
        {"n_samples": 50, "n_features": 2500, "optimizer": "bfgs", "l2": 1},
        {"n_samples": 200, "n_features": 6000, "model": "logistic", "l2": 1, "standardize": True},
        {"n_samples": 200, "n_features": 6000, "optimizer": "newton", "l2": 1, "intercept": True},
        {"n_samples": 200, "n_features": 6000},
        {"n_samples": 1e5, "n_features": 30, "validation": 0.1, "test": 0.1},
        {"n_samples": 3e4, "n_features": 10, "model": "logistic", "n_classes": 20, "l2": 1},
        {"n_samples": 2e6, "n_features": 1, "optimizer": "saga"},
        {"n_samples": 2e6, "n_features": 1, "batch_size": 1e6, "dtype": "float32"},
        {"n_samples": 400, "model": "mlp", "width": 100, "depth": 2, "optimizer": "sag"},
    ],
)
def test_the_memory_estimate_is_an_upper_bound(keys):
    bench = Bench()
    bench.run(**keys | {"n_samples": 9, "n_features": 2, "steps": 1})
    (factors,) = grid(steps=1, **keys)
    peak, estimate = (
        peak_bytes(lambda: bench.run(steps=1, **keys)),
        run_bytes(factors, MODELS[factors.model_name], OPTIMIZERS[factors.optimizer_name]),
    )
    assert peak < estimate < 6 * peak


@pytest.mark.parametrize("uploaded", [False, True])
def test_the_rows_engine_holds_one_copy_of_one_problem(uploaded):
    n, d, bench = 150_000, 30, Bench()
    entries = ["newton", "saga", {"name": "adam", "batch_size": 100_000}]
    keys = {"engine": "rows", "optimizer": entries, "steps": 1, "standardize": [False, True]}
    bench.sweep(**keys)
    table = np.random.default_rng(0).random((n, d + 1)) if uploaded else None
    keys |= {} if uploaded else {"n_samples": n, "n_features": d}
    assert peak_bytes(lambda: bench.sweep(table, **keys)) < 1.25 * 8 * n * (d + 1)


@pytest.mark.parametrize(("memory", "draws"), [(2**32, 3), (60 * 2**20, 8)])
def test_sweeps_that_alternate_keep_their_data_if_it_fits(monkeypatch, memory, draws):
    executor, drawn, draw = Executor(memory_bytes=memory), [], store.Design.rows

    def counted(design, *arguments, **options):
        drawn.append(design.reduced.n_samples)
        return draw(design, *arguments, **options)

    monkeypatch.setattr(store.Design, "rows", counted)
    large = grid(n_samples=[300_000, 300_001], engine="rows", steps=1)
    for small in grid(seed=[1, 2, 3, 4], engine="rows"):
        for factors in (*large, small):
            executor.execute(RunInput(factors))
    assert sum(n > 1000 for n in drawn) == draws


def test_memory_stays_flat_over_many_problems(bench):
    bench.sweep(seed={"min": 0, "max": 50}, steps=2)
    runs = grid(seed={"min": 100, "max": 1100}, steps=2)
    assert peak_bytes(lambda: all(bench.executor.execute(RunInput(f)) for f in runs)) < 200_000


@pytest.mark.skipif(sys.version_info < (3, 15), reason="an older Python has no lazy imports")
def test_the_studys_optimizers_run_on_one_thread_and_never_load_torch():
    script = """
import sys, threadpoolctl
from optsweep_core.domain.runs.records import RunInput
from optsweep_core.planning.spec import parse_spec
from optsweep_core.training.executor import Executor
executor = Executor(memory_bytes=2**30)
spec = dict(n_samples=99, n_features=9, condition_number=9, optimizer=["sgd", "adam", "lbfgs"])
for factors in parse_spec(spec).grid.runs():
    executor.execute(RunInput(factors))
assert "torch" not in sys.modules and executor.versions["torch"] and executor.hardware
assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} == {1}
"""
    subprocess.run([sys.executable, "-c", script], check=True)
