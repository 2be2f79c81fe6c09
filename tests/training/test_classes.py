"""Classification with any number of classes, and rows that are held out."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss
from torch.nn.functional import cross_entropy

from optsweep_core.datasets.splits import Split
from optsweep_core.planning.replay import problem_rows
from tests.training.support import grid, torch_network

IRIS = np.column_stack(load_iris(return_X_y=True))


def test_softmax_scores_every_split_as_scikit_learns_fit_does(bench):
    keys = {"model": "logistic", "l2": 0.01, "validation": 0.2, "test": 0.2, "standardize": True}
    done = bench.run(IRIS, optimizer="newton", steps=12, **keys)
    rows = problem_rows(done.factors, IRIS)
    x, y = rows["X"][:, :-1], rows["y"]
    fit = LogisticRegression(C=1 / (0.01 * len(y)), solver="newton-cg", tol=1e-12).fit(x, y)
    optimum = log_loss(y, fit.predict_proba(x)) + 0.005 * (fit.coef_**2).sum()
    assert done.result.optimal_loss == pytest.approx(optimum, rel=1e-10)
    assert done.result.outcome == "converged"
    expected = {"train_accuracy": fit.score(x, y)}
    for split in ("validation", "test"):
        x, y = rows[f"X_{split}"][:, :-1], rows[f"y_{split}"]
        expected[f"{split}_loss"] = log_loss(y, fit.predict_proba(x))
        expected[f"{split}_accuracy"] = accuracy_score(y, fit.predict(x))
    assert done.result.metrics == pytest.approx(expected, rel=1e-6)


def test_separable_classes_have_no_optimum_without_a_penalty(bench):
    result = bench.result(IRIS, model="logistic", steps=2)
    assert result.optimal_loss is None
    assert "can be separated" in result.note


@pytest.mark.parametrize("model", ["logistic", "mlp_classifier"])
@pytest.mark.parametrize("n_classes", [3, 7])
def test_a_classifier_follows_torchs_cross_entropy(bench, model, n_classes):
    done = bench.run(model=model, n_classes=n_classes, optimizer="adam", lr=0.05, steps=10)
    x, y, start = map(torch.from_numpy, problem_rows(done.factors).values())
    assert set(y.tolist()) == set(range(n_classes))
    if model == "logistic":
        net = torch.nn.Linear(6, n_classes, bias=False)
    else:
        net = torch_network(done.factors, 6, n_classes)
    torch.nn.utils.vector_to_parameters(start, net.double().parameters())
    optimizer, losses = torch.optim.Adam(net.parameters(), lr=0.05), []
    for _ in range(11):
        optimizer.zero_grad()
        (loss := cross_entropy(net(x), y.long())).backward()
        losses.append(loss.item())
        optimizer.step()
    assert_allclose(done.trace["loss"], losses, rtol=1e-9)


@pytest.mark.parametrize("optimizer", ["sag", "saga", "svrg", "lbfgs"])
def test_other_solvers_reach_the_softmax_optimum(bench, optimizer):
    keys = {"model": "logistic", "n_classes": 4, "l2": 0.1, "intercept": True, "steps": 150}
    assert bench.result(optimizer=optimizer, **keys).relative_gap < 1e-8


def test_splits_are_disjoint_stratified_and_drawn_by_the_seed():
    classes = np.repeat([0, 1, 2], [700, 250, 50])
    parts = Split(0.2, 0.1, seed=0).rows(1000, classes)
    assert_array_equal(np.sort(np.concatenate(list(parts.values()))), np.arange(1000))
    assert np.bincount(classes[parts["validation"]]).tolist() == [140, 50, 10]
    assert np.bincount(classes[parts["test"]]).tolist() == [70, 25, 5]
    assert_array_equal(Split(0.4, 0.1, seed=0).rows(1000, classes)["test"], parts["test"])
    assert set(Split(0.2, 0.1, seed=1).rows(1000, classes)["test"]) != set(parts["test"])


def test_a_rare_class_keeps_a_row_to_train_on():
    classes = np.array([0] * 20 + [1])
    for seed in range(5):
        assert 20 in Split(0.45, 0.45, seed).rows(21, classes)["train"]


def test_training_learns_nothing_of_held_out_rows(bench):
    keys = {"standardize": True, "test": 0.3, "steps": 5}
    changed = IRIS.copy()
    changed[Split(0, 0.3, seed=0).rows(150, None)["test"]] *= 100
    one, other = bench.run(IRIS, **keys), bench.run(changed, **keys)
    assert_array_equal(one.trace["loss"], other.trace["loss"])
    assert one.result.metrics["test_loss"] < other.result.metrics["test_loss"]
    rows = problem_rows(one.factors, IRIS)
    assert_allclose(rows["X"][:, :-1].std(0), 1)
    errors = rows["X_test"] @ rows["w0"] - rows["y_test"]
    assert one.trace["test_loss"][0] == pytest.approx((errors**2).mean())


def test_a_split_divides_the_same_synthetic_rows():
    whole, parted = (problem_rows(factors) for factors in grid(validation=[0, 0.25]))
    together = np.concatenate([parted["y"], parted["y_validation"]])
    assert (len(parted["y"]), len(parted["y_validation"])) == (150, 50)
    assert_allclose(np.sort(together), np.sort(whole["y"]))
