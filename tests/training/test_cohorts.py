"""Runs that step together end where they would alone, on a CPU and on torch's tensors."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from optsweep_core.domain.options import picked
from optsweep_core.domain.runs.records import RunInput
from optsweep_core.planning.spec import parse_spec
from optsweep_core.training.cohorts.sharing import CannotShare, cohort_key
from optsweep_core.training.executor import Executor

SMALL = {"n_samples": 100, "n_features": 5, "condition_number": 10, "largest_eigenvalue": 1}
RATES = {"lr": [0.003, 0.03, 0.1], "steps": 12}
OPTIMIZERS = [
    "sgd",
    {"name": "momentum", "momentum": [0, 0.5], "weight_decay": [0, 0.1]},
    {"name": "momentum", "nesterov": True, "momentum": [0.3, 0.6]},
    {"name": "heavy_ball", "beta": [0.2, 0.7]},
    "nesterov",
    {"name": "adam", "beta2": [0.9, 0.99], "amsgrad": [False, True]},
    {"name": "adamw", "weight_decay": [0, 0.1], "eps": [1e-8, 1e-3]},
    {"name": "rmsprop", "alpha": [0.9, 0.99], "centered": True, "momentum": [0.1, 0.5]},
    "nadam",
    "adafactor",
    {"name": "asgd", "t0": [2, 1e6]},
]
MODELS = {
    "least squares": {"l2": 0.1},
    "logistic": {"model": "logistic", "intercept": True, "n_samples": 1100},
    "softmax": {"model": "logistic", "n_classes": 3, "l2": 0.01, "intercept": True},
    "network": {"model": "mlp", "width": 7, "depth": 3, "l2": 0.01},
    "classifier": {"model": "mlp_classifier", "n_classes": 3, "width": 6, "activation": "relu"},
}
PLUGINS = """
import optsweep_core.domain.authoring as optsweep
import torch
from torch import nn


class Ahead(torch.optim.Optimizer):
    def __init__(self, params, lr=0.1, reach=0.5):
        super().__init__(params, {"lr": lr, "reach": reach})

    @torch.no_grad()
    def step(self, closure):
        (group,) = self.param_groups
        closure()
        moves = [group["reach"] * group["lr"] * one.grad for one in group["params"]]
        for one, move in zip(group["params"], moves):
            one -= move
        closure()
        for one, move in zip(group["params"], moves):
            one += move - group["lr"] * one.grad


class Counting(torch.optim.SGD):
    def __init__(self, params, lr=0.1):
        super().__init__(params, lr)
        Counting.steps = 0

    def step(self, closure=None):
        Counting.steps += 1
        self.param_groups[0]["lr"] /= Counting.steps
        super().step()


class Noisy(torch.optim.SGD):
    def __init__(self, params, lr=0.1, after=0):
        super().__init__(params, lr)
        self.wait = after

    @torch.no_grad()
    def step(self, closure=None):
        super().step()
        self.wait -= 1
        for one in self.param_groups[0]["params"] if self.wait < 0 else ():
            one += 0.01 * torch.randn_like(one)


@optsweep.model
def net(data, oddity: str = "none"):
    middle = {"dropout": nn.Dropout(), "norm": nn.BatchNorm1d(4)}.get(oddity, nn.Tanh())
    layers = nn.Sequential(nn.Linear(data.n_features, 4), middle, nn.Linear(4, 1))
    layers[2].bias.requires_grad_(False)
    kept = layers[0].weight

    def loss(net, x, y):
        error = (net(x)[:, 0] - y).square().mean()
        if oddity == "branch" and error > 1:
            return error.sqrt()
        return error + kept.square().sum() if oddity == "kept" else error

    return optsweep.Problem(model=layers, loss=loss)
"""


@pytest.fixture(scope="module")
def executor(tmp_path_factory):
    (file := tmp_path_factory.mktemp("cohorts") / "own.py").write_text(PLUGINS)
    return Executor(memory_bytes=2**30, plugin_files=[file])


@pytest.fixture
def cohorts(executor, device):
    executor.device = device
    executor._rooms.clear()

    def grouped(**keys):
        spec = parse_spec(SMALL | keys, plugins=executor.plugins)
        runs = [
            picked(RunInput, spec.controls, factors=f, dataset_digest=None)
            for f in spec.grid.runs()
        ]
        keys = list(dict.fromkeys(map(cohort_key, runs)))
        return [[run for run in runs if cohort_key(run) == key] for key in keys]

    return grouped


def assert_as_alone(executor, cohorts, precision=1e-9):
    """Returns the results."""
    found = []
    for runs in cohorts:
        for given, (result, trace) in zip(runs, executor.execute_together(runs), strict=True):
            alone, path = executor.execute(given)
            timed = {"seconds", "seconds_to_tolerance", "seconds_basis", "metrics"}
            fields, expected = (
                one.model_dump(mode="json", exclude=timed) for one in (result, alone)
            )
            fields |= result.metrics
            for name, value in (expected | alone.metrics).items():
                is_number = isinstance(value, float)
                wanted = pytest.approx(value, precision, precision) if is_number else value
                assert fields[name] == wanted, (name, given.factors)
            assert result.metrics.keys() == alone.metrics.keys()
            assert trace.dtype == path.dtype
            finite = slice(-1 if result.stop_reason == "non_finite" else None)
            for name in set(path.dtype.names) - {"seconds"}:
                assert_allclose(trace[name][finite], path[name][finite], precision, precision)
            assert (result.seconds_basis, result.seconds) == ("projected", trace["seconds"][-1])
            found.append(result)
    return found


@pytest.mark.parametrize(("model", "batch_size"), list(itertools.product(MODELS, [None, 32])))
def test_every_optimizer_on_every_model(executor, cohorts, model, batch_size):
    steps = {"steps": 2 if batch_size else 6, "batch_size": batch_size}
    assert_as_alone(executor, cohorts(**RATES | steps, **MODELS[model], optimizer=OPTIMIZERS))


@pytest.mark.parametrize(
    "keys",
    [
        {"lr_schedule": "cosine", "warmup": 0.2, "clip_norm": 0.5, "averaging": "ema"},
        {"averaging": "uniform", "batch_size": 16, "clip_norm": 0.5},
        {"steps": None, "passes": 3.5, "batch_size": 16, "lr_schedule": "linear"},
        {"steps": None, "passes": 3.5, "validation": 0.2},
        {"validation": 0.2, "test": 0.1, "record_every": 5, **MODELS["classifier"]},
        {"validation": 0.2, "n_features": 40, "n_samples": 300},
    ],
    ids=" ".join,
)
def test_recipes_budgets_and_held_out_rows(executor, cohorts, keys):
    keys = {name: value for name, value in (RATES | keys).items() if value is not None}
    assert_as_alone(executor, cohorts(**keys, optimizer=["sgd", "nesterov", "adamw", "adamax"]))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("model", ["least_squares", "mlp"])
def test_runs_that_overflow_or_converge_leave_the_others_untouched(executor, cohorts, model, dtype):
    keys = {"lr": [1e30, 0.001, 1e9, 0.03, 0.1], "tolerance": 0.9, "stop_at_tolerance": True}
    keys |= {"optimizer": ["sgd", "momentum"], "steps": 40, "validation": 0.2, "record_every": 3}
    runs = cohorts(**keys, model=model, dtype=dtype)
    results = assert_as_alone(executor, runs, 1e-9 if dtype == "float64" else 1e-3)
    assert {result.stop_reason for result in results} == {"non_finite", "tolerance", "steps"}


def test_a_run_that_has_ended_is_evaluated_no_more(executor, cohorts, monkeypatch):
    (runs,) = cohorts(model="mlp", optimizer="sgd", lr=[1e200, 0.01, 1e199], steps=9)
    executor.room_for(runs[0])
    sizes, norm = [], executor.device.norm
    monkeypatch.setattr(executor.device, "norm", lambda v: sizes.append(len(v)) or norm(v))
    executor.execute_together(runs)
    assert sizes[0] == 3
    assert sizes.count(1) >= 8


@pytest.mark.parametrize(
    "keys", [{}, {"batch_size": 32, "clip_norm": 1}, MODELS["softmax"]], ids=" ".join
)
def test_plugins_share_gradients_and_pay_for_their_own(executor, cohorts, keys):
    runs = cohorts(**RATES | keys, optimizer={"name": "ahead", "reach": [0.5, 1]})
    assert {result.data_passes for result in assert_as_alone(executor, runs)} == {24}


@pytest.mark.parametrize("name", ["noisy", "counting"])
def test_a_plugin_whose_runs_would_change_each_other_runs_alone(executor, cohorts, name):
    (runs,) = cohorts(**RATES, optimizer=name)
    assert executor.room_for(runs[0]) is None


def test_a_plugin_that_draws_random_numbers_only_later_breaks_up_its_cohort(executor, cohorts):
    (runs,) = cohorts(**RATES, optimizer={"name": "noisy", "after": 8})
    assert executor.room_for(runs[0])
    with pytest.raises(CannotShare):
        executor.execute_together(runs)
    assert executor.room_for(runs[0]) is None


@pytest.fixture
def any_speed(monkeypatch):
    """Whether mapping pays is a matter of timing, which no test may depend on."""
    monkeypatch.setattr("optsweep_core.training.cohorts.pricing._is_quicker", lambda *_: True)


@pytest.mark.parametrize("keys", [{"l2": 0.1}, {"batch_size": 32, "validation": 0.2}], ids=" ".join)
def test_a_users_model_is_mapped(executor, cohorts, keys, any_speed):
    assert_as_alone(executor, cohorts(**RATES | keys, model="net", optimizer=["adam", "ahead"]))


@pytest.mark.parametrize("oddity", ["dropout", "norm", "branch", "kept"])
def test_a_model_that_cannot_be_mapped_runs_alone(executor, cohorts, oddity, any_speed):
    (runs,) = cohorts(**RATES, model={"name": "net", "oddity": oddity}, optimizer="adam")
    assert executor.room_for(runs[0]) is None
    assert np.isfinite(executor.execute(runs[0])[0].final_loss)


@pytest.mark.parametrize(
    "keys", [{"engine": "rows"}, {"optimizer": "lbfgs"}, {"record": "sharpness"}], ids=" ".join
)
def test_some_runs_always_go_alone(executor, cohorts, keys):
    (runs,) = cohorts(**RATES | {"optimizer": "sgd"} | keys)
    assert executor.room_for(runs[0]) is None


def test_a_cohort_is_sized_to_the_memory(cohorts):
    (runs,) = cohorts(optimizer="sgd", lr=[0.1, 0.2], steps=100_000)
    small, large = (Executor(memory_bytes=size).room_for(runs[0]).most for size in (2**27, 2**32))
    assert small < 4 < 100 < large
