"""The code for a GPU gives the host's results. Without a GPU it runs on torch's CPU tensors."""

import pytest
import torch
from numpy.testing import assert_allclose

from optsweep_core.devices.cuda import Gpu
from optsweep_core.training.executor import DeviceLost
from tests.training.support import Bench, needs_gpu


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda:0", marks=needs_gpu)])
def gpu(request):
    bench = Bench(request.param)
    if request.param == "cpu":
        bench.executor.device = Gpu("cpu")
    return bench


@pytest.mark.parametrize("model", ["least_squares", "logistic", "softmax", "mlp", "mlp_classifier"])
@pytest.mark.parametrize(("dtype", "closeness"), [("float64", 1e-9), ("float32", 1e-3)])
def test_a_gpu_gives_the_hosts_traces(bench, gpu, model, dtype, closeness):
    batched = ["sgd", "momentum", "heavy_ball", "nesterov", "adam", "rmsprop"]
    entries = [{"name": name, "batch_size": ["auto", 64]} for name in batched]
    entries += [{"name": name, "max_iter": 2, "lr": 0.1} for name in ("lbfgs", "torch_lbfgs")]
    entries += ["bfgs"] if "mlp" in model else ["bfgs", "newton"]
    keys = {"optimizer": entries, "model": model, "dtype": dtype, "steps": 3, "l2": 0.1}
    keys |= {"activation": ["tanh", "relu"], "depth": 2} if "mlp" in model else {}
    if model in ("softmax", "mlp_classifier"):
        keys |= {"model": model.replace("softmax", "logistic"), "n_classes": 4, "validation": 0.2}
    for ours, theirs in zip(gpu.sweep(device="cuda", **keys), bench.sweep(**keys), strict=True):
        assert_allclose(ours.trace["loss"], theirs.trace["loss"], rtol=closeness)
        assert ours.result.data_passes == theirs.result.data_passes
        assert ours.result.metrics == pytest.approx(theirs.result.metrics, rel=closeness)


def test_a_rate_that_overflows_is_a_result_on_a_gpu_too(gpu):
    assert gpu.result(device="cuda", dtype="float32", lr=1e39).outcome == "diverged"


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (torch.OutOfMemoryError("CUDA out of memory"), torch.OutOfMemoryError),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), DeviceLost),
        (ValueError("something else"), ValueError),
    ],
)
def test_only_a_broken_device_ends_the_worker(gpu, monkeypatch, error, raised):
    def fail(*_):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(Gpu, "add", fail)
        with pytest.raises(raised):
            gpu.run(device="cuda")
    assert gpu.result(device="cuda").final_loss > 0
