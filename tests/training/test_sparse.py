"""Sparse data gives the results of the same data when dense. Wide data needs no square array."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from optsweep_core.models import MODELS
from optsweep_core.optimizers import OPTIMIZERS
from optsweep_core.planning.memory import TableShape, run_bytes
from optsweep_core.planning.replay import problem_rows
from tests.training.support import grid

STOCHASTIC = ["sag", "saga", "svrg", {"name": "sgd", "batch_size": [1, 7]}]
STOCHASTIC += [{"name": name, "batch_size": 7} for name in ("sag", "saga", "svrg", "adam")]


def sparse_table(n, d, n_classes, density=0.2):
    generator = np.random.default_rng(0)
    x = sparse.random_array((n, d), density=density, rng=generator)
    y = generator.integers(n_classes, size=(n, 1)) if n_classes else generator.normal(size=(n, 1))
    return sparse.hstack([x, sparse.csr_array(y)], format="csr", dtype=float)


@pytest.mark.parametrize("n_classes", [None, 2, 4])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("l2", [0, 0.05])
def test_sparse_and_dense_rows_give_one_trace(bench, n_classes, intercept, l2):
    table = sparse_table(150, 15, n_classes)
    keys = {"model": "logistic" if n_classes else "least_squares", "intercept": intercept, "l2": l2}
    keys |= {"optimizer": [*STOCHASTIC, "momentum", "adamw"], "lr": 0.05, "steps": 4, "test": 0.2}
    both = bench.sweep(table, **keys), bench.sweep(table.toarray(), **keys)
    for ours, dense in zip(*both, strict=True):
        for name in ("loss", "gradient_norm", "data_passes", "test_loss"):
            assert_allclose(ours.trace[name], dense.trace[name], rtol=1e-9, err_msg=name)
        for name in ("optimal_loss", "smoothness", "row_smoothness"):
            found, expected = (getattr(one.result, name) or 0 for one in (ours, dense))
            assert found == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("optimizer", ["sag", "saga", "svrg", "sgd"])
def test_the_softmax_kernel_steps_as_the_general_loop_does(bench, optimizer, monkeypatch):
    keys = {"model": "logistic", "n_classes": 3, "l2": 0.1, "intercept": True, "batch_size": 3}
    compiled = bench.run(optimizer=optimizer, steps=3, **keys)
    monkeypatch.setattr(
        "optsweep_core.optimizers.row_steps.RowSteps.where_compiled", lambda *_: None
    )
    general = bench.run(optimizer=optimizer, steps=3, **keys)
    assert_allclose(compiled.trace["loss"], general.trace["loss"], rtol=1e-9)


@pytest.mark.parametrize("lr", [0.09, 0.1, 0.15])
def test_a_penalty_that_shrinks_the_scale_to_nothing_loses_no_digits(bench, lr):
    table, keys = sparse_table(300, 15, 2), {"model": "logistic", "optimizer": "saga", "steps": 3}
    ours, dense = (bench.run(one, l2=10, lr=lr, **keys) for one in (table, table.toarray()))
    assert_allclose(ours.trace["loss"], dense.trace["loss"], rtol=1e-9)


def peak_bytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_million_features_take_a_few_vectors(bench):
    table = sparse_table(2000, 10**6, 2, density=1e-5)
    keys = {"model": "logistic", "l2": 1e-3, "optimizer": "saga", "steps": 30}
    bench.result(sparse_table(20, 20, 2), **keys)  # This compiles.
    done, peak = peak_bytes(lambda: bench.run(table, **keys))
    assert done.result.outcome == "converged"
    shape = TableShape(2000, 10**6, 2, table.nnz)
    assert peak < run_bytes(done.factors, MODELS["logistic"], OPTIMIZERS["saga"], shape) < 250e6


def test_wide_dense_data_is_planned_and_trained_without_a_square_array(bench):
    keys = {"model": "logistic", "condition_number": 100, "l2": 0.1, "steps": 2}
    (large,) = grid(n_samples=500, n_features=20_000, **keys)
    assert run_bytes(large, MODELS["logistic"], OPTIMIZERS["sgd"]) < 1e9
    done, peak = peak_bytes(lambda: bench.run(n_samples=50, n_features=6000, **keys))
    assert peak < run_bytes(done.factors, MODELS["logistic"], OPTIMIZERS["sgd"]) < 8 * 6000**2 / 3
    x = problem_rows(done.factors)["X"]
    assert done.result.smoothness == pytest.approx(np.linalg.norm(x, 2) ** 2 / 200 + 0.1)
