"""Mini-batches, and the methods that remove their noise."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from optsweep_core.datasets.streams import Stream
from optsweep_core.planning.replay import problem_rows
from tests.training.support import numbers, torch_model

REDUCERS = ["sag", "saga", "svrg"]


@pytest.mark.parametrize("model", ["least_squares", "logistic"])
def test_variance_reduction_converges_linearly_where_sgd_stalls(bench, model):
    keys = {"model": model, "batch_size": 1, "steps": 300, "tolerance": 1e-10, "l2": 0.01}
    plain, *reduced = bench.sweep(optimizer=["sgd", *REDUCERS], **keys)
    assert plain.trace["relative_gap"].min() > 1e-6
    x = problem_rows(plain.factors)["X"]
    largest = (x * x).sum(1).max() * (2 if model == "least_squares" else 0.25) + 0.01
    for (_, result, _), share in zip(reduced, [1, 1 / 3, 0.1], strict=True):
        assert result.outcome == "converged"
        assert result.row_smoothness == pytest.approx(largest)
        assert result.effective_lr == pytest.approx(share / largest)


@pytest.mark.parametrize(
    "optimizer", [{"name": "sag", "lr_scale": 1 / 16}, {"name": "svrg", "anchor": "random"}]
)
def test_the_proven_settings_converge_too(bench, optimizer):
    assert bench.result(optimizer=optimizer, steps=300, tolerance=1e-10).outcome == "converged"


def test_work_and_memory_are_counted_by_the_rule(bench):
    runs = bench.sweep(optimizer=["sgd", "adam", *REDUCERS], batch_size=30, steps=2)
    counted = [(r.gradient_evaluations, r.data_passes, r.state_bytes / 8) for _, r, _ in runs]
    assert counted == [(14, 2, 0), (14, 2, 12), (14, 2, 206), (14, 2, 206), (58, 10, 12)]


def test_a_batch_of_all_rows_is_the_full_batch(bench):
    full, large = (run.result for run in bench.sweep(batch_size=["auto", 200]))
    assert numbers(full) == numbers(large)
    assert full.effective_batch_size is None


def test_the_seed_changes_the_sampling_of_fixed_data(bench):
    table = np.random.default_rng(0).normal(size=(50, 3))
    one, other = (run.result for run in bench.sweep(table, batch_size=5, seed=[0, 1]))
    assert one.optimal_loss == other.optimal_loss
    assert one.final_loss != other.final_loss


@pytest.mark.parametrize("model", ["least_squares", "logistic", "mlp"])
@pytest.mark.parametrize(
    ("name", "size", "n"), [("sgd", 1, 50), ("sgd", 7, 50), ("adam", 7, 50), ("sgd", 6000, 6100)]
)
def test_an_epoch_matches_torch_on_the_same_shuffle(bench, model, name, size, n):
    keys = {"model": model, "n_samples": n, "l2": 0.1, "intercept": True, "steps": 2}
    factors, _, trace = bench.run(optimizer=name, batch_size=size, lr=0.003, **keys)
    parameters, loss = torch_model(factors)
    optimizer = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[name](parameters, lr=0.003)
    sampler = Stream.BATCHES.generator(factors.seed)
    for expected in trace["loss"][1:]:
        for rows in torch.from_numpy(sampler.permutation(n)).split(size):
            optimizer.zero_grad()
            (loss(rows) * len(rows) / size).backward()
            optimizer.step()
        assert loss().item() == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("model", ["least_squares", "logistic", "mlp"])
@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("name", REDUCERS)
def test_variance_reduction_follows_its_textbook_update(bench, name, size, model):
    n, lr = 12, 0.002
    keys = {"model": model, "n_samples": n, "batch_size": size, "lr": lr, "steps": 2}
    factors, _, trace = bench.run(optimizer=name, **keys)
    parameters, loss = torch_model(factors)

    def gradient(point, rows):
        torch.nn.utils.vector_to_parameters(point, parameters)
        return torch.cat([part.ravel() for part in torch.autograd.grad(loss(rows), parameters)])

    w = torch.nn.utils.parameters_to_vector(parameters).detach()
    table, losses = torch.zeros(n, len(w), dtype=w.dtype), []
    sampler = Stream.BATCHES.generator(factors.seed)
    for _ in range(2):
        anchor, full = w, gradient(w, slice(None))
        for rows in sampler.integers(n, size=n * (1 + (name == "svrg"))).reshape(-1, size):
            fresh = torch.stack([gradient(w, [row]) for row in rows])
            direction = (fresh - table[rows]).mean(0) + table.mean(0)
            table[rows] = fresh
            if name == "svrg":
                direction = fresh.mean(0) - gradient(anchor, rows) + full
            w = w - lr * (table.mean(0) if name == "sag" else direction)
        torch.nn.utils.vector_to_parameters(w, parameters)
        losses.append(loss().item())
    assert_allclose(trace["loss"][1:], losses, rtol=1e-10)
