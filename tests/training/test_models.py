"""Gradients, Hessians and optima, against autograd, scikit-learn, scipy and certified values."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import linalg, optimize, special
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression, Ridge

from optsweep_core.planning.replay import problem_rows
from tests.training.support import LINE, grid, instance, torch_model

CERTIFIED = {
    "Norris": 26.6173985294224 / 36,
    "Pontius": 1.55761768796992e-6 / 40,
    "Longley": 836424.055505915 / 16,
    "Wampler3": 83554268 / 21,
    "Filip": 7.95851382172941e-4 / 82,
}


@pytest.mark.parametrize("n", [1, 2, 5, 6, 67, 1303])
@pytest.mark.parametrize("scale", [0.1, 100])
def test_losses_and_gradients_agree_with_autograd(n, scale):
    networks = {"depth": [1, 3], "activation": ["tanh", "relu"], "width": 20}
    models = ["least_squares", "logistic", "mlp"]
    for factors in grid(n_samples=n, model=models, l2=[0, 0.3], intercept=True, **networks):
        problem = instance(factors).on_rows
        weights = np.random.default_rng(n).normal(0, scale, len(problem.start))
        parameters, loss = torch_model(factors)
        torch.nn.utils.vector_to_parameters(torch.from_numpy(weights), parameters)
        expected = torch.cat([part.ravel() for part in torch.autograd.grad(loss(), parameters)])
        value, gradient = problem.evaluate(weights)
        assert value == pytest.approx(loss().item(), rel=1e-11)
        assert_allclose(gradient, expected, atol=1e-10 * (1 + expected.abs().max().item()))


@pytest.mark.parametrize("model", ["least_squares", "logistic"])
@pytest.mark.parametrize("l2", [0, 0.3])
def test_hessians_agree_with_autograd(model, l2):
    (factors,) = grid(model=model, l2=l2, intercept=True, n_samples=6000)
    problem = instance(factors).on_rows
    weights = np.random.default_rng(0).normal(0, 0.2, 7)
    (parameter,), loss = torch_model(factors)
    parameter.data[0] = torch.from_numpy(weights)
    (gradient,) = torch.autograd.grad(loss(), parameter, create_graph=True)
    rows = [torch.autograd.grad(entry, parameter, retain_graph=True)[0] for entry in gradient[0]]
    found = problem.hessian(weights)
    factor = found.upper @ found.basis.T
    assert_allclose(factor.T @ factor, torch.cat(rows), atol=1e-11)


@pytest.mark.parametrize("l2", [0, 0.5])
def test_the_least_squares_optimum_agrees_with_scikit_learn_and_scipy(bench, l2):
    factors, result, _ = bench.run(intercept=True, l2=l2, condition_number=1e4)
    x, y, _ = problem_rows(factors).values()
    fit = Ridge(alpha=len(y) * l2 / 2, solver="svd").fit(x[:, :-1], y)
    loss = np.mean((fit.predict(x[:, :-1]) - y) ** 2) + l2 / 2 * fit.coef_ @ fit.coef_
    assert result.optimal_loss == pytest.approx(loss, rel=1e-9)
    assert l2 or result.optimal_loss == pytest.approx(linalg.lstsq(x, y)[1] / len(y), rel=1e-9)


@pytest.mark.parametrize(("n", "l2"), [(500, 0), (500, 0.1), (10, 1e-6), (4, 0.1)])
def test_the_logistic_optimum_agrees_with_scikit_learn_and_scipy(bench, n, l2):
    keys = {"model": "logistic", "intercept": True, "l2": l2, "n_samples": n}
    factors, result, _ = bench.run(optimizer={"name": "newton"}, **keys)
    x, y, start = problem_rows(factors).values()

    def loss(w):
        return -special.log_expit((2 * y - 1) * (x @ w)).mean() + l2 / 2 * w[:-1] @ w[:-1]

    strength = 1 / (n * l2) if l2 else np.inf
    fit = LogisticRegression(C=strength, solver="newton-cholesky", tol=1e-14).fit(x[:, :-1], y)
    assert result.optimal_loss == pytest.approx(loss(np.r_[fit.coef_[0], fit.intercept_]), rel=1e-9)
    found = optimize.minimize(loss, start, method="BFGS", jac="3-point", tol=1e-12)
    assert result.optimal_loss == pytest.approx(found.fun, abs=1e-9)
    assert result.parameter_error < 1e-7


def test_logistic_labels_come_from_logits_of_deviation_2():
    x, y, _ = problem_rows(grid(model="logistic", n_samples=20_000)[0]).values()
    logits = LogisticRegression(C=np.inf).fit(x, y).decision_function(x)
    assert set(y) == {0, 1}
    assert logits.std() == pytest.approx(2, abs=0.1)


def test_the_larger_of_any_two_labels_is_the_positive_class():
    table = np.array([[1.0, 7], [2, 3], [3, 7]])
    assert problem_rows(grid(dataset="a", model="logistic")[0], table)["y"].tolist() == [1, 0, 1]


def test_a_network_has_no_gap_and_is_judged_by_its_loss(bench):
    entries = [{"name": "lbfgs", "line_search_fn": "strong_wolfe"}, "sgd"]
    entries += [{"name": "sgd", "lr": [1e-9, 10]}]
    results = [run.result for run in bench.sweep(model="mlp", width=2, optimizer=entries)]
    assert [r.outcome for r in results] == ["stalled", "improving", "stalled", "diverged"]
    assert results[0].final_gradient_norm < 1e-3  # A flat gradient alone is no success.
    assert {(r.relative_gap, r.optimal_loss, r.parameter_error) for r in results} == {(None,) * 3}


def test_a_network_converges_once_it_fits_its_targets(bench):
    keys = {"model": "mlp", "optimizer": "bfgs", "steps": 200, "stop_at_tolerance": True}
    for offset in (0, 1e4):  # Learning a large mean is not yet fitting.
        result = bench.result(LINE + np.array([0, offset]), **keys)
        assert result.baseline_loss == pytest.approx(LINE[:, -1].var())
        assert (result.outcome == "converged") == (result.final_loss <= 1e-6 * result.baseline_loss)
        assert offset or result.stop_reason == "tolerance"


def test_a_networks_start_follows_its_seed_and_its_data_ignores_its_shape():
    runs = grid(model="mlp", width=[3, 9], seed=[0, 1])
    narrow, wide, reseeded, _ = (problem_rows(factors) for factors in runs)
    assert np.array_equal(narrow["y"], wide["y"])
    assert not np.array_equal(narrow["w0"], reseeded["w0"])


def public_table(folder, name):
    if name in CERTIFIED:
        table = np.loadtxt(folder / "nist" / f"{name}.csv", delimiter=",", skiprows=1)
        return np.roll(table, -1, axis=1), CERTIFIED[name]
    if name == "wine":
        return np.loadtxt(folder / "winequality-red.csv", delimiter=";", skiprows=1), 0.416767167221
    table = np.genfromtxt(
        folder / "penguins.csv", delimiter=",", skip_header=1, usecols=range(2, 6)
    )
    return table[~np.isnan(table).any(1)], 152957.189709


@pytest.mark.parametrize("name", [*CERTIFIED, "wine", "penguins"])
def test_newton_reaches_the_published_optimum_on_both_engines(bench, shared_data, name):
    table, loss = public_table(shared_data, name)
    keys = {"engine": ["auto", "rows"], "standardize": [False, True]}
    for _, result, _ in bench.sweep(table, optimizer="newton", **keys):
        assert (result.outcome, result.rank) == ("converged", table.shape[1])
        assert result.optimal_loss == pytest.approx(loss, rel=1e-7, abs=0)
        assert result.final_loss == pytest.approx(loss, rel=1e-7, abs=0)


@pytest.mark.parametrize(("l2", "loss"), [(1 / 270, 0.363802961141), (0, 0.352156207008)])
def test_the_logistic_optimum_of_heart_scale(bench, shared_data, l2, loss):
    x, y = load_svmlight_file(shared_data / "heart_scale")
    keys = {"model": "logistic", "intercept": False, "l2": l2}
    result = bench.result(np.c_[x.toarray(), y], optimizer="newton", **keys)
    assert_allclose([result.optimal_loss, result.final_loss], loss, rtol=1e-11)
