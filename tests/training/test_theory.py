"""Each row of the theory table in docs/optimizers.md."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from optsweep_core.optimizers.base import RunSettings
from optsweep_core.optimizers.second_order import BFGS
from optsweep_core.planning.replay import problem_rows
from optsweep_core.problems.oracle import Oracle
from tests.training.support import grid, instance

KEYS = {"condition_number": 100, "noise": 0}


@pytest.fixture(scope="module")
def curvature():
    """L, μ, and the distance from the start to the optimum, by numpy from the rows."""
    x, y, _ = problem_rows(grid(**KEYS)[0]).values()
    values = np.linalg.eigvalsh(2 / len(x) * x.T @ x)
    return values[-1], values[0], np.linalg.norm(np.linalg.lstsq(x, y)[0])


def late_rate(trace):
    """The factor by which the error shrinks in a step, over the second half of a run."""
    gaps, half = trace["relative_gap"], len(trace["step"]) // 2
    return (gaps[-1] / gaps[half]) ** (0.5 / (len(gaps) - 1 - half))


@pytest.mark.parametrize("engine", ["auto", "rows"])
@pytest.mark.parametrize(
    ("optimizer", "limit"),
    [
        ("sgd", 2),
        ("momentum", 2 * 1.9),
        ({"name": "momentum", "dampening": 0.5}, 4 * 1.9),
        ({"name": "momentum", "momentum": 0, "dampening": 0.5}, 2),
        ({"name": "momentum", "nesterov": True}, 2 * 1.9 / 2.8),
        ({"name": "heavy_ball", "beta": 0.5}, 3),
        ({"name": "nesterov", "beta": 0.5}, 1.5),
        ("newton", None),
    ],
)
def test_a_method_is_stable_just_below_its_limit_and_not_above(
    bench, curvature, engine, optimizer, limit
):
    limit = limit / curvature[0] if limit else 2
    keys = {"lr": limit, "lr_scale": [0.98, 1.02], "steps": 1000, "engine": engine, **KEYS}
    below, above = (run.result for run in bench.sweep(optimizer=optimizer, **keys))
    assert (below.outcome, below.predicted_stable) == ("converged", True)
    assert (above.outcome, above.predicted_stable) == ("diverged", False)
    assert below.stability_limit == pytest.approx(limit)


@pytest.mark.parametrize(
    "keys",
    [{"optimizer": "adam"}, {"optimizer": "lbfgs"}, {"batch_size": 8}, {"model": "logistic"}],
)
def test_nothing_is_predicted_without_theory(bench, keys):
    assert bench.result(**keys).predicted_stable is None


def test_gradient_descent_meets_its_rates(bench, curvature):
    large, small, _ = curvature
    auto = bench.run(steps=1000, **KEYS)
    assert auto.result.effective_lr == pytest.approx(1 / large)
    assert late_rate(auto.trace) == pytest.approx(1 - small / large, abs=1e-5)
    best = bench.run(lr=2 / (large + small), steps=500, **KEYS)
    assert late_rate(best.trace) == pytest.approx((large - small) / (large + small), abs=1e-5)


def test_tuned_heavy_ball_meets_its_rate(bench, curvature):
    large, small = np.sqrt(curvature[:2])
    rate = (large - small) / (large + small)
    _, result, trace = bench.run(optimizer="heavy_ball", steps=120, **KEYS)
    assert result.effective_lr == pytest.approx(4 / (large + small) ** 2)
    assert result.effective_beta == pytest.approx(rate**2)
    # Its error is t·rateᵗ, and t doubles over the 60 steps measured.
    assert late_rate(trace) == pytest.approx(rate * 2 ** (1 / 60), abs=1e-3)


def test_nesterov_meets_its_strongly_convex_bound(bench, curvature):
    large, small, distance = curvature
    _, result, trace = bench.run(optimizer="nesterov", steps=200, **KEYS)
    first = result.initial_loss + small / 2 * distance**2
    assert np.all(trace["loss"] <= first * (1 - np.sqrt(small / large)) ** trace["step"])
    assert result.effective_lr == pytest.approx(1 / large)
    assert result.gradient_evaluations == 200


def test_nesterov_meets_its_convex_bound(bench, curvature):
    large, _, distance = curvature
    trace = bench.run(optimizer={"name": "nesterov", "schedule": "convex"}, steps=300, **KEYS).trace
    assert np.all(trace["loss"] <= 2 * distance**2 * large / (trace["step"] + 1) ** 2)


@pytest.mark.parametrize(
    ("optimizer", "iterates"),
    [
        ({"name": "heavy_ball", "beta": 0.9}, [0.9, 0.72, 0.486]),
        ({"name": "nesterov", "beta": 0.9}, [0.9, 0.729, 0.51759]),
        ({"name": "momentum", "nesterov": True}, [0.81, 0.5751, 0.327321]),
        ({"name": "nesterov", "schedule": "convex"}, [0.9, 0.81, 0.70875]),
    ],
)
def test_the_first_iterates_on_half_a_square(bench, optimizer, iterates):
    table = [[0.5**0.5, 0.5**0.5]]
    trace = bench.run(table, optimizer=optimizer, intercept=False, lr=0.1, steps=3).trace
    assert_allclose(trace["gradient_norm"][1:], iterates)


@pytest.mark.parametrize("problem", [{}, {"l2": 3}, {"n_samples": 4, "l2": 3, "intercept": True}])
def test_newton_is_exact_in_one_step_on_a_quadratic(bench, problem):
    keys = {"condition_number": 1e6, "engine": ["auto", "rows"], **problem}
    for _, result, _ in bench.sweep(optimizer="newton", steps=1, **keys):
        assert result.relative_gap < 1e-18
        assert result.parameter_error < 1e-8
        assert result.data_passes == 1 + 6 + result.effective_intercept


def test_newton_converges_quadratically_on_logistic_loss(bench):
    _, result, trace = bench.run(optimizer="newton", model="logistic", steps=6)
    norms = trace["gradient_norm"] / trace["gradient_norm"][0]
    assert np.all(norms[3:] < 10 * norms[2:-1] ** 2 + 1e-15)
    assert result.data_passes == 6 * (1 + 6)


def test_a_line_search_saves_newton_from_too_long_a_step(bench):
    entry = {"name": "newton", "line_search": [False, True]}
    plain, damped = bench.sweep(optimizer=entry, model="logistic", lr=5, steps=40)
    assert (plain.result.outcome, damped.result.outcome) == ("diverged", "converged")


@pytest.mark.parametrize("model", ["least_squares", "logistic"])
def test_bfgs_meets_the_secant_condition(model):
    (factors,) = grid(optimizer="bfgs", model=model)
    problem = instance(factors).on_rows
    optimizer = BFGS(Oracle(problem), RunSettings(factors.optimizer_options))
    state = optimizer.start(weights := problem.start.copy(), 1)
    points = []
    for step in range(8):
        here = problem.evaluate(weights)
        points.append(np.array([weights, here[1]]))
        optimizer.step(state, here, lambda _: 1)
        if step:
            move, change = points[-1] - points[-2]
            inverse = state.inverse + np.triu(state.inverse, 1).T
            assert_allclose(inverse @ change, move, rtol=1e-8)
            assert np.linalg.eigvalsh(inverse)[0] > 0
