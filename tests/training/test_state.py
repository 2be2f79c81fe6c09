"""An optimizer's state is complete, its rate comes with each update, and its rule serves many."""

import copy
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from optsweep_core.devices.cpu import CPU
from optsweep_core.optimizers import OPTIMIZERS
from optsweep_core.plugins.loading import load_plugins
from optsweep_core.training.loop import train
from optsweep_core.training.run import open_oracle, resolve
from tests.training.support import grid, instance, torch_model

NOISY = """
import random, numpy, torch

class Noisy(torch.optim.Optimizer):
    def __init__(self, params, lr=0.01):
        super().__init__(params, {"lr": lr})

    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                size = self.state[p]["size"] = self.state[p].get("size", 0) + random.random()
                p.data -= group["lr"] * (p.grad + size * numpy.random.rand() * torch.rand_like(p))
"""


def begin(factors, kind, device=CPU):
    """A new optimizer with its first state, and the run's rate."""
    problem = instance(factors, device=device)
    settings, rate, _ = resolve(factors, kind, problem)
    optimizer = kind(open_oracle(kind, problem, reduced=False), settings)
    start = optimizer.oracle.problem.device.put(optimizer.oracle.problem.start.copy())
    return optimizer, optimizer.start(start, rate), rate


def variants(name, device=CPU, **keys):
    """Runs on a linear model and on a network, with and without batches and AMSGrad."""
    kind = OPTIMIZERS[name]
    if kind.info.batches == "always" and device is not CPU:
        return []
    entry = {"name": name} | ({} if kind.info.batches == "never" else {"batch_size": ["auto", 16]})
    entry |= {"amsgrad": [False, True]} if "amsgrad" in kind.info.options else {}
    entry |= (
        {"max_iter": 2, "history_size": 3, "lr": 0.1} if "max_iter" in kind.info.options else {}
    )
    models = ["logistic"] if kind.uses_hessian else ["logistic", {"name": "mlp", "width": 3}]
    models = models[-1:] if kind.info.needs_hidden_matrices else models
    return grid(optimizer=entry, model=models, n_samples=40, steps=6, **keys)


def is_plain(value):
    if isinstance(value, dict | list | tuple):
        return all(map(is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, np.ndarray | torch.Tensor | int | float | str | None)


def assert_resumes(factors, kind, device=CPU):
    optimizer, state, rate = begin(factors, kind, device)

    def falling(update):
        return rate / (1 + update / 10)

    train(optimizer, state, falling, 3)
    saved = state.snapshot()
    whole = train(optimizer, state, falling, 3)
    assert is_plain(saved)

    optimizer, state, _ = begin(factors, kind, device)
    state.restore(saved)
    resumed = train(optimizer, state, falling, 3)
    assert_array_equal(resumed.losses, whole.losses)
    assert_array_equal(resumed.weights, whole.weights)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_new_optimizer_goes_on_from_a_snapshot_bit_for_bit(name, device):
    for factors in variants(name, device):
        assert_resumes(factors, OPTIMIZERS[name], device)


def test_so_does_a_plug_in_that_draws_random_numbers(tmp_path, device):
    (file := Path(tmp_path, "noisy.py")).write_text(NOISY)
    plugin = load_plugins([file])["noisy"]
    for factors in grid([plugin.info], optimizer="noisy", batch_size=["auto", 64]):
        assert_resumes(factors, plugin.kind, device)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_update_takes_the_rate_that_it_is_given(name):
    for factors in variants(name):
        optimizer, state, rate = begin(factors, OPTIMIZERS[name])
        asked = []

        def schedule(update, asked=asked, rate=rate):
            asked.extend(np.atleast_1d(update))
            return rate

        usual = train(optimizer, state, schedule, 2).weights
        assert asked == list(range(state.updates))

        last = state.updates - 1
        optimizer, state, _ = begin(factors, OPTIMIZERS[name])
        slowed = train(
            optimizer, state, lambda t, r=rate, last=last: r / (1 + 0.3 * (t == last)), 2
        )
        # In torch, Rprop's rate only sets its first step, and ASGD's acts an update later.
        assert np.array_equal(slowed.weights, usual) == (name in ("rprop", "asgd"))


@pytest.mark.parametrize("size", ["auto", 7])
@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("sgd", torch.optim.SGD),
        ("momentum", lambda weights, lr: torch.optim.SGD(weights, lr, momentum=0.9)),
        ("adam", torch.optim.Adam),
        ("rmsprop", torch.optim.RMSprop),
    ],
)
def test_a_changing_rate_gives_the_iterates_of_torchs_scheduler(name, peer, size):
    (factors,) = grid(optimizer=name, lr=0.01, batch_size=size, n_samples=49)
    optimizer, state, _ = begin(factors, OPTIMIZERS[name])
    sampler = copy.deepcopy(state.sampler)
    ours = train(optimizer, state, lambda update: 0.01 / (1 + update) ** 0.5, 4)

    parameters, loss = torch_model(factors)
    theirs = peer(parameters, 0.01)
    scheduler = torch.optim.lr_scheduler.LambdaLR(theirs, lambda update: (1 + update) ** -0.5)
    for _ in range(4):
        for rows in sampler.permutation(49).reshape(-1, 7) if sampler else [slice(None)]:
            theirs.zero_grad()
            loss(rows).backward()
            theirs.step()
            scheduler.step()
    assert_allclose(ours.weights, parameters[0].detach()[0], rtol=1e-10)
