"""Schedules, warm-up, clipping, averaging and the start's scale replay with stock torch."""

import math
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from benchmarks.plain_loop import EXAMPLES, function_in
from optsweep_core.datasets.streams import Stream
from optsweep_core.devices.cuda import Gpu
from optsweep_core.domain.errors import Invalid
from optsweep_core.planning.replay import problem_rows
from tests.training.support import Bench, grid, needs_gpu, torch_model

PLUGIN = EXAMPLES / "sign_momentum.py"
STOCK = {
    "sgd": torch.optim.SGD,
    "momentum": partial(torch.optim.SGD, momentum=0.9),
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "sign_momentum": function_in(PLUGIN, "SignMomentum"),
}
RECIPES = [
    *({"lr_schedule": name} for name in ("linear", "cosine", "inverse_sqrt")),
    {"warmup": 0.3},
    {"warmup": 1},
    {"clip_norm": 0.5},
    {"averaging": "uniform"},
    {"averaging": "ema", "ema_decay": 0.8},
    {"lr_schedule": "inverse_sqrt", "warmup": 0.25, "averaging": "uniform"},
    {"lr_schedule": "cosine", "warmup": 0.2, "clip_norm": 0.5, "averaging": "ema"},
]


@pytest.fixture(scope="module", params=["cpu", "tensors", pytest.param("cuda:0", marks=needs_gpu)])
def anywhere(request):
    """Runs a sweep."""
    place = "cpu" if request.param == "tensors" else request.param
    bench = Bench(place, plugin_files=[PLUGIN])
    if request.param == "cpu":
        return bench.sweep
    bench.executor.device = Gpu(place)
    return partial(bench.sweep, device="cuda")


def multiplier(factors, total, t):
    rising = round(factors.warmup * total)
    if t < rising:
        return (t + 1) / rising
    p = (t - rising) / max(total - rising, 1)
    return {
        "constant": 1,
        "linear": 1 - p,
        "cosine": (1 + math.cos(math.pi * p)) / 2,
        "inverse_sqrt": math.sqrt(max(rising, 1) / (t + 1)),
    }[factors.lr_schedule]


def stock_losses(factors, updates=None):
    """After each update, from the start on."""
    parameters, loss = torch_model(factors)
    n = factors.n_samples
    size, sampler = factors.batch_size or n, Stream.BATCHES.generator(factors.seed)
    total = updates or factors.steps * n // size
    optimizer = STOCK[factors.optimizer](parameters, lr=factors.lr)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, partial(multiplier, factors, total))
    held = torch.nn.ParameterList(parameters)
    ema = get_ema_multi_avg_fn(factors.ema_decay) if factors.averaging == "ema" else None
    average = AveragedModel(held, multi_avg_fn=ema)

    def scored():
        point = torch.nn.utils.parameters_to_vector(parameters).detach()
        if factors.averaging != "none":
            mean = torch.nn.utils.parameters_to_vector(average.module.parameters())
            torch.nn.utils.vector_to_parameters(mean.detach(), parameters)
        value = loss().item()
        torch.nn.utils.vector_to_parameters(point, parameters)
        return value

    losses = [scored()]
    while len(losses) <= total:
        for rows in sampler.permutation(n).reshape(-1, size)[: total + 1 - len(losses)]:
            optimizer.zero_grad()
            loss(rows).backward()
            if factors.clip_norm:
                torch.nn.utils.clip_grad_norm_(parameters, factors.clip_norm)
            optimizer.step()
            scheduler.step()
            average.update_parameters(held)
            losses.append(scored())
    return np.array(losses)


@pytest.mark.parametrize("recipe", RECIPES, ids=str)
@pytest.mark.parametrize("model", ["least_squares", "mlp"])
def test_a_recipe_replays_with_stock_torch(anywhere, recipe, model):
    keys = {"model": model, "n_samples": 40, "lr": 0.02, "steps": 5, "batch_size": ["auto", 10]}
    keys |= {"init_scale": 2, "width": 4} if model == "mlp" else {}
    for factors, result, trace in anywhere(optimizer=list(STOCK), **keys, **recipe):
        expected = stock_losses(factors)[:: 4 if factors.batch_size else 1]
        assert_allclose(trace["loss"], expected, rtol=1e-9, err_msg=factors.optimizer)
        assert result.data_passes == 5


def test_the_scale_multiplies_the_start(bench):
    plain, scaled = (problem_rows(one)["w0"] for one in grid(model="mlp", init_scale=[1, 3]))
    assert_allclose(scaled, 3 * plain)
    assert bench.result(model="rosenbrock", own_data=True, init_scale=0).initial_loss == 1


@pytest.mark.parametrize("optimizer", ["sag", "saga", "svrg"])
def test_compiled_epochs_take_a_recipe_as_the_general_loop_does(bench, optimizer, monkeypatch):
    keys = {"optimizer": optimizer, "model": "logistic", "n_samples": 30, "batch_size": 4}
    keys |= {"lr_schedule": "cosine", "warmup": 0.1, "averaging": ["none", "ema"], "passes": 7.5}
    compiled = bench.sweep(**keys)
    monkeypatch.setattr(
        "optsweep_core.optimizers.row_steps.RowSteps.where_compiled", lambda *_: None
    )
    for one, other in zip(compiled, bench.sweep(**keys), strict=True):
        for name in ("step", "loss", "data_passes"):
            assert_allclose(one.trace[name], other.trace[name], rtol=1e-9)


@pytest.mark.parametrize("optimizer", STOCK)
def test_a_budget_sets_the_schedules_length_and_may_end_within_an_epoch(anywhere, optimizer):
    keys = {"n_samples": 40, "batch_size": 10, "lr": 0.02, "lr_schedule": "cosine", "warmup": 0.2}
    ((factors, result, trace),) = anywhere(optimizer=optimizer, passes=2.6, **keys)
    assert_allclose(trace["loss"], stock_losses(factors, 10)[[0, 4, 8, 10]], rtol=1e-9)
    assert trace["step"].tolist() == [0, 1, 2, 2.5]
    assert (result.data_passes, result.stop_reason, factors.steps) == (2.5, "passes", None)


@pytest.mark.parametrize("optimizer", STOCK)
def test_points_within_an_epoch_are_torchs_and_change_no_result(anywhere, optimizer):
    keys = {"optimizer": optimizer, "n_samples": 40, "batch_size": 5, "lr": 0.02, "steps": 2}
    ((factors, result, trace),) = anywhere(record_every=0.25, record="weight_norm", **keys)
    assert trace["step"].tolist() == trace["data_passes"].tolist() == [k / 4 for k in range(9)]
    assert_allclose(trace["loss"], stock_losses(factors)[::2], rtol=1e-9)
    assert (np.diff(trace["seconds"]) > 0).all()
    assert (trace["seconds"][-1], np.isnan(trace["weight_norm"]).any()) == (result.seconds, False)
    ((_, plain, _),) = anywhere(**keys)
    for name in ("final_loss", "oscillation", "mean_gradient_norm", "steps_taken", "data_passes"):
        assert getattr(result, name) == pytest.approx(getattr(plain, name), rel=1e-12)


def test_theory_predicts_nothing_where_its_terms_do_not_hold(bench):
    for recipe in ({"lr_schedule": "linear"}, {"warmup": 0.1}, {"clip_norm": 1}):
        result = bench.result(**recipe)
        assert (result.stability_limit, result.predicted_stable) == (None, None)
    limit = bench.result(averaging="uniform").stability_limit
    below, above = bench.sweep(averaging="uniform", lr=[0.98 * limit, 1.02 * limit], steps=500)
    assert (below.result.predicted_stable, above.result.outcome) == (True, "diverged")
    assert below.result.outcome != "diverged"


@pytest.mark.parametrize(
    ("keys", "field"),
    [
        ({"optimizer": "lbfgs", "clip_norm": 1}, "clip_norm"),
        ({"optimizer": "saga", "clip_norm": 1}, "clip_norm"),
        ({"optimizer": "rprop", "warmup": 0.1}, "warmup"),
        ({"optimizer": "bfgs", "lr_schedule": "cosine"}, "lr_schedule"),
        (
            {"optimizer": {"name": "svrg", "anchor": "random"}, "lr_schedule": "linear"},
            "lr_schedule",
        ),
        ({"optimizer": "asgd", "averaging": "ema"}, "averaging"),
        ({"ema_decay": 0.9}, "ema_decay"),
        ({"init_scale": 2}, "init_scale"),
        ({"steps": 5, "passes": 5}, "passes"),
        ({"record_every": 0.5}, "record_every"),
        ({"record_every": 2.5}, "record_every"),
        ({"record_every": 1e-6, "batch_size": 1}, "record_every"),
        ({"record": "preconditioned_sharpness"}, "record"),
        ({"optimizer": "muon"}, "optimizer"),
    ],
    ids=str,
)
def test_a_pairing_with_no_meaning_is_refused(keys, field):
    with pytest.raises(Invalid) as refusal:
        grid(**keys)
    assert refusal.value.field == field


def test_an_entry_sets_its_own_budget_and_recipe_and_no_run_is_doubled():
    entries = [{"name": "sgd", "steps": 7}, {"name": "adam", "averaging": ["none", "ema"]}]
    runs = grid(optimizer=entries, passes=20, ema_decay=[0.9, 0.99], clip_norm="none")
    assert [(run.optimizer, run.steps, run.passes, run.ema_decay) for run in runs] == [
        ("sgd", 7, None, None),
        *(("adam", None, 20, decay) for decay in (None, 0.9, 0.99)),
    ]
