"""Users' own models train as they would in a plain torch loop, on a CPU and on a GPU."""

from functools import partial
from pathlib import Path

import pytest
import torch
from numpy.testing import assert_allclose

from benchmarks.plain_loop import EXAMPLES, function_in, plain_loop
from optsweep_core.devices.cuda import Gpu
from optsweep_core.domain.errors import Invalid
from optsweep_core.optimizers import OPTIMIZERS
from optsweep_core.planning.replay import problem_rows
from tests.training.support import SYNTHETIC, Bench, needs_gpu, numbers

OWN = Path(__file__).with_name("own_models.py")
SHOWN = {
    name: EXAMPLES / f"{name}.py"
    for name in ("matrix_factorization", "small_cnn", "char_transformer")
}
STOCK = {
    "adam": partial(torch.optim.Adam, lr=0.01),
    "momentum": partial(torch.optim.SGD, lr=0.01, momentum=0.9),
    "rmsprop": partial(torch.optim.RMSprop, lr=0.01),
}


@pytest.fixture(scope="module")
def host():
    return Bench(plugin_files=[OWN, *SHOWN.values(), EXAMPLES / "sign_momentum.py"])


@pytest.fixture(scope="module", params=["cpu", "tensors", pytest.param("cuda:0", marks=needs_gpu)])
def anywhere(request, host):
    """A bench, the device to ask it for, and where torch then keeps its tensors."""
    if request.param == "cpu":
        return host, "cpu", "cpu"
    place = "cpu" if request.param == "tensors" else request.param
    bench = Bench(place, plugin_files=[OWN, *SHOWN.values()])
    bench.executor.device = Gpu(place)
    return bench, "cuda", place


def assert_same_records(done, expected):
    assert set(done.trace) == {*expected, "step", "data_passes", "relative_gap", "seconds"}
    for name, values in expected.items():
        assert_allclose(done.trace[name], values, rtol=1e-9, err_msg=name)


@pytest.mark.parametrize(
    ("name", "batch_size"),
    [("matrix_factorization", None), ("small_cnn", 100), ("char_transformer", 64), ("reader", 8)],
)
@pytest.mark.parametrize("optimizer", ["adam", "momentum"])
def test_a_model_with_its_own_data_gives_a_plain_loops_trace(anywhere, name, batch_size, optimizer):
    bench, device, place = anywhere
    keys = {"steps": 2, "batch_size": batch_size, "seed": 3}
    done = bench.run(model=name, optimizer=optimizer, lr=0.01, device=device, own_data=True, **keys)
    function = function_in(SHOWN.get(name, OWN), name)
    with torch.backends.cudnn.flags(enabled=name != "reader"):
        assert_same_records(done, plain_loop(function, STOCK[optimizer], device=place, **keys))
    assert done.result.data_passes == 2


@pytest.mark.parametrize("batch_size", [None, 50])
@pytest.mark.parametrize("optimizer", STOCK)
def test_an_awkward_model_on_the_sweeps_data_does_too(anywhere, optimizer, batch_size):
    bench, device, place = anywhere
    keys = {"steps": 4, "batch_size": batch_size, "seed": 1, "n_classes": 3}
    done = bench.run(
        model="awkward_net", optimizer=optimizer, lr=0.01, validation=0.2, device=device, **keys
    )
    (info,) = (one for one in bench.executor.plugins if one.name == "awkward_net")
    arrays = {k: torch.from_numpy(v) for k, v in problem_rows(done.factors, info=info).items()}
    rows = {"train": (arrays["X"], arrays["y"].long())}
    rows["validation"] = arrays["X_validation"], arrays["y_validation"].long()
    function = function_in(OWN, "awkward_net")
    assert_same_records(
        done, plain_loop(function, STOCK[optimizer], rows=rows, device=place, **keys)
    )


@pytest.mark.parametrize("how", ["plain", "mode", "random", "in_place"])
def test_one_evaluation_serves_trace_and_update_only_where_that_is_the_same(host, how):
    done = host.run(model={"name": "sly", "how": how}, optimizer="adam", lr=0.01, own_data=True)
    function = partial(function_in(OWN, "sly"), how)
    assert_same_records(done, plain_loop(function, STOCK["adam"], steps=50))


def test_taking_records_changes_no_run(host):
    keys = {"model": "awkward_net", "optimizer": "adam", "steps": 6, "batch_size": 32, "test": 0.1}
    often, seldom = (host.result(record_every=every, **keys) for every in (1, 6))
    assert numbers(often) == numbers(seldom)


def test_a_numpy_function_is_the_same_problem_as_torchs(anywhere):
    bench, device, _ = anywhere
    keys = {"optimizer": ["sgd", "adamw", "bfgs"], "steps": 20, "lr": 0.02, "device": device}
    both = (bench.sweep(model=name, own_data=True, **keys) for name in ("valley", "numpy_valley"))
    for one, other in zip(*both, strict=True):
        assert_allclose(one.trace["loss"], other.trace["loss"], rtol=1e-9)


def test_a_loss_below_zero_converges_to_its_optimum(host):
    result = host.result(model="valley", optimizer="bfgs", own_data=True)
    assert (result.outcome, result.final_loss) == ("converged", pytest.approx(-5))
    assert host.result(model="valley", lr=10, own_data=True).outcome == "diverged"


def test_options_are_factors(host):
    done = host.sweep(model={"name": "tiny_net", "width": [4, 8], "scale": [1, 2.5]}, steps=1)
    losses = {one.factors.model: one.result.initial_loss for one in done}
    assert losses["tiny_net(scale=2.5)"] == pytest.approx(2.5 * losses["tiny_net"])
    assert losses["tiny_net(width=8)"] != losses["tiny_net"]


@pytest.mark.parametrize("optimizer", [*OPTIMIZERS, "sign_momentum"])
def test_every_optimizer_trains_a_model_or_is_refused_at_once(host, optimizer):
    refused = {"newton": ["tiny_net", "awkward_net", "reader", "numpy_valley"]}
    refused |= {name: ["awkward_net", "reader", "numpy_valley"] for name in ("sag", "saga", "svrg")}
    for model in ("tiny_net", "awkward_net", "reader", "numpy_valley"):
        if (optimizer, model) == ("muon", "numpy_valley"):  # Only building it shows that.
            with pytest.raises(Invalid, match="this model has none"):
                host.run(model=model, optimizer=optimizer, own_data=True)
            continue
        keys = {"model": model, "optimizer": optimizer, "steps": 4}
        keys |= SYNTHETIC | {"n_samples": 24} if "net" in model else {"own_data": True}
        if model in refused.get(optimizer, ()):
            with pytest.raises(Invalid, match=model):
                host.spec(**keys)
        else:
            losses = host.run(**keys).trace["loss"]
            assert losses.min() < losses[0]


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("raises", r"line \d+, in `\"raises\": lambda w: w\[5\],`: IndexError"),
        ("vector", r"its loss has the shape \(2,\)"),
        ("detached", "does not depend on the parameters"),
        ("exits", "SystemExit"),
        ("nothing", "Return an optsweep.Problem"),
        ("other", "KeyError"),
    ],
)
def test_a_broken_model_points_into_its_file_and_harms_no_other_run(host, how, message):
    with pytest.raises(Invalid, match=f"broken failed at .*own_models.py, .*{message}"):
        host.run(model={"name": "broken", "how": how}, own_data=True)
    assert host.result(model="tiny_net", steps=1).final_loss > 0
