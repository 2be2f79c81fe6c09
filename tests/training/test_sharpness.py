"""Sharpness against a dense Hessian's eigenvalues, from torch's autograd."""

from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse

from benchmarks.plain_loop import EXAMPLES, function_in
from optsweep_core.devices.cuda import Gpu
from optsweep_core.planning.replay import problem_rows
from tests.training.support import Bench, instance, needs_gpu, torch_model, torch_network

OWN = Path(__file__).with_name("own_models.py")
BOTH = ["preconditioned_sharpness", "sharpness"]


@pytest.fixture(scope="module")
def host():
    return Bench(plugin_files=[OWN, EXAMPLES / "char_transformer.py"])


@pytest.fixture(scope="module", params=["cpu", "tensors", pytest.param("cuda:0", marks=needs_gpu)])
def run(request, host):
    if request.param == "cpu":
        return host.run
    place = "cpu" if request.param == "tensors" else request.param
    bench = Bench(place, plugin_files=[OWN, EXAMPLES / "char_transformer.py"])
    bench.executor.device = Gpu(place)
    return lambda **keys: bench.run(device="cuda", **keys)


def dense_hessian(parameters, loss):
    def flat(value, **options):
        parts = torch.autograd.grad(value, parameters, materialize_grads=True, **options)
        return torch.cat([part.reshape(-1) for part in parts])

    gradient = flat(loss, create_graph=True)
    return np.array([flat(entry, retain_graph=True).numpy() for entry in gradient])


MODELS = [
    {"model": "least_squares"},
    {"model": "logistic", "intercept": True, "l2": 0.1, "n_features": 15},
    {"model": "mlp", "width": 5, "depth": 2, "l2": 0.01},
    {"model": "mlp", "width": 5, "activation": "relu"},
]


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("name", ["Adam", "AdamW", "RMSprop"])
def test_both_kinds_equal_the_dense_hessians(run, model, name):
    factors, _, trace = run(optimizer=name, lr=0.02, steps=6, record=BOTH, record_every=3, **model)
    parameters, loss = torch_model(factors)
    optimizer = getattr(torch.optim, name)(parameters, lr=0.02)
    for step in range(7):
        if step % 3:
            assert np.isnan(trace["sharpness"][step])
        else:
            hessian = dense_hessian(parameters, loss())
            assert trace["sharpness"][step] == pytest.approx(np.linalg.eigvalsh(hessian)[-1], 1e-4)
        if step in (3, 6):
            key = "square_avg" if name == "RMSprop" else "exp_avg_sq"
            square = np.concatenate([optimizer.state[one][key].ravel() for one in parameters])
            divisor = np.sqrt(square / (1 if name == "RMSprop" else 1 - 0.999**step)) + 1e-8
            expected = np.linalg.eigvals(hessian / divisor[:, None]).real.max()
            assert trace["preconditioned_sharpness"][step] == pytest.approx(expected, 1e-4)
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    assert np.isnan(trace["preconditioned_sharpness"][0])


@pytest.mark.parametrize("model", ["logistic", "mlp_classifier"])
def test_a_classifiers_products_are_autograds(bench, model):
    (factors,) = bench.spec(model={"name": model}, n_classes=3).grid.runs()
    x, y, start = map(torch.from_numpy, problem_rows(factors).values())
    net = torch_network(factors, 6, 3) if "mlp" in model else torch.nn.Linear(6, 3, bias=False)
    point = start + torch.linspace(-1, 1, len(start))
    torch.nn.utils.vector_to_parameters(point, net.double().parameters())
    rows, problem = np.arange(10, 40), instance(factors).on_rows.in_torch_order()
    loss = torch.nn.functional.cross_entropy(net(x[rows]), y[rows].long())
    product = problem.hessian_at(point.numpy(), rows, 30)
    found = [product(unit) for unit in np.eye(len(start))]
    assert_allclose(found, dense_hessian(list(net.parameters()), loss), atol=1e-12)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "lbfgs"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_on_least_squares_it_is_the_smoothness_on_every_engine(run, optimizer, dtype):
    keys = {"n_features": 70, "steps": 1, "record": "sharpness", "largest_eigenvalue": 1e-9}
    result = run(optimizer=optimizer, dtype=dtype, **keys).result
    assert result.metrics["sharpness"] == pytest.approx(result.smoothness, rel=1e-4, abs=0)


def test_sparse_rows_have_it(bench):
    table = sparse.random_array((50, 30), density=0.3, format="csr", rng=np.random.default_rng(0))
    result = bench.result(table, record="sharpness", steps=1)
    assert result.metrics["sharpness"] == pytest.approx(result.smoothness, rel=1e-4)


@pytest.mark.slow
def test_a_users_transformer_has_it(run):
    model = {"name": "char_transformer", "width": 4, "layers": 1}
    trace = run(
        model=model, own_data=True, batch_size=200, steps=1, lr=0.1, record="sharpness"
    ).trace
    torch.manual_seed(0)
    problem = function_in(EXAMPLES / "char_transformer.py", "char_transformer")(4, 1)
    net, batch = (
        problem.model.double().eval(),
        torch.utils.data.default_collate([problem.train[i] for i in range(len(problem.train))]),
    )
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        hessian = dense_hessian(list(net.parameters()), problem.loss(net, *batch))
    assert trace["sharpness"][0] == pytest.approx(np.linalg.eigvalsh(hessian)[-1], 1e-4)


def test_plain_functions_have_it_even_where_only_a_gradient_is_given(run):
    keys = {"own_data": True, "steps": 3, "lr": 1e-3, "record": "sharpness"}
    one, other = (
        run(model={"name": n, "dimension": 30}, **keys) for n in ("valley", "numpy_valley")
    )
    assert_allclose(one.trace["sharpness"], other.trace["sharpness"], rtol=1e-4)
    expected = np.linalg.eigvalsh(optimize.rosen_hess([-1.2, 1]))[-1]
    assert run(model="rosenbrock", **keys).trace["sharpness"][0] == pytest.approx(expected)


@pytest.mark.parametrize("model", ["awkward_net", "mlp"])
def test_it_is_off_the_clock_and_changes_no_run(host, model):
    keys = {"model": model, "optimizer": "adam", "steps": 3, "batch_size": 50}
    plain, recorded = host.run(**keys), host.run(record=BOTH, **keys)
    for name in ("loss", "gradient_norm", "data_passes"):
        assert_array_equal(plain.trace[name], recorded.trace[name])


def test_a_run_that_overflows_or_has_no_preconditioner_has_null(bench):
    sgd, _ = bench.sweep(optimizer=["sgd", "adam"], record=BOTH, steps=2)
    assert sgd.result.metrics["preconditioned_sharpness"] is None
    lost = bench.result(model="mlp", lr=1e3, steps=200, record="sharpness", record_every=1)
    assert (lost.outcome, lost.metrics) == ("diverged", {"sharpness": None})
