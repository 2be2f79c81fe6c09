"""Both engines give the traces that stock torch gives on the exported rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from torch import optim

from tests.training.support import Bench, numbers, replay

ENGINES = ["auto", "rows"]
FIRST_ORDER = [
    ("sgd", optim.SGD, {}),
    ("momentum", optim.SGD, {"momentum": 0.9}),
    ({"name": "momentum", "nesterov": True}, optim.SGD, {"momentum": 0.9, "nesterov": True}),
    ({"name": "momentum", "dampening": 0.3}, optim.SGD, {"momentum": 0.9, "dampening": 0.3}),
    ({"name": "heavy_ball", "beta": 0.7}, optim.SGD, {"momentum": 0.7}),
    ("adam", optim.Adam, {}),
    (
        {"name": "adam", "beta2": 0.6, "amsgrad": True, "weight_decay": 0.1, "eps": 0.01},
        optim.Adam,
        {"betas": (0.9, 0.6), "amsgrad": True, "weight_decay": 0.1, "eps": 0.01},
    ),
    ({"name": "nadam", "beta1": 0.5}, optim.NAdam, {"betas": (0.5, 0.999)}),
]
# The second and later are wide enough to be evaluated in the band's coordinates.
PROBLEMS = [
    {},
    {"n_features": 70},
    {"n_features": 70, "n_samples": 70},
    {"n_features": 90, "n_samples": 70, "l2": 0.1, "intercept": True},
]


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize(("optimizer", "kind", "options"), FIRST_ORDER)
def test_first_order_traces_match_torch(bench, problem, optimizer, kind, options):
    runs = bench.sweep(optimizer=optimizer, lr=0.01, steps=30, engine=ENGINES, **problem)
    losses, norms, calls = replay(runs[0].factors, lambda w: kind(w, lr=0.01, **options))
    for _, result, trace in runs:
        assert_allclose(trace["loss"], losses, rtol=1e-9)
        assert_allclose(trace["gradient_norm"], norms, rtol=1e-9)
        assert result.gradient_evaluations == result.data_passes == calls
        assert result.oscillation == pytest.approx(np.diff(losses).std())
        assert result.mean_gradient_norm == pytest.approx(norms.mean())
    reduced, rows = (run.result for run in runs)
    assert reduced.parameter_error == pytest.approx(rows.parameter_error)
    assert reduced.state_bytes == rows.state_bytes
    assert (reduced.seconds_basis, rows.seconds_basis) == ("projected", "measured")


@pytest.mark.parametrize("problem", [*PROBLEMS[:2], PROBLEMS[3]])
@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.1},
        {"lr": 1},
        {"lr": 0.5, "history_size": 3, "max_eval": 12},
        {"lr": 1, "tolerance_grad": 1, "tolerance_change": 1e-4},
        {"lr": 0.01, "line_search_fn": "strong_wolfe"},
        {"lr": 30, "line_search_fn": "strong_wolfe"},
    ],
)
def test_lbfgs_matches_torch_over_100_iterations(bench, problem, options):
    entries = [{"name": name, **options} for name in ("lbfgs", "torch_lbfgs")]
    runs = bench.sweep(optimizer=entries, steps=5, engine=ENGINES, **problem)
    losses, _, calls = replay(runs[0].factors, lambda w: optim.LBFGS(w, **options))
    for _, result, trace in runs:
        assert_allclose(trace["loss"], losses, rtol=1e-6)
        # Once only rounding is left, it decides when a search gives up.
        assert result.gradient_evaluations == calls or result.relative_gap < 1e-12


def test_where_rounding_grows_lbfgs_strays_from_torch_no_more_than_torch_does(bench):
    """With n = d, a mere change in the order of sums parts two runs of torch's own L-BFGS."""
    keys = {"steps": 5, "engine": ENGINES, **PROBLEMS[2]}
    ours, torchs = (bench.sweep(optimizer=name, **keys) for name in ("lbfgs", "torch_lbfgs"))
    losses = replay(ours[0].factors, optim.LBFGS)[0]
    strayed = [
        max(abs(run.trace["loss"] / losses - 1).max() for run in runs) for runs in (ours, torchs)
    ]
    assert strayed[0] < 10 * strayed[1] < 1e-3


@pytest.mark.parametrize("lr", [0.01, 1, 50])
def test_the_line_search_tries_torchs_steps_on_a_rough_loss(bench, lr):
    options = {"lr": lr, "line_search_fn": "strong_wolfe"}
    entry = {"name": "lbfgs", **options}
    for factors, result, trace in bench.sweep(
        optimizer=entry, model="mlp", width=4, activation="relu", steps=2, seed=[0, 1, 2]
    ):
        losses, _, calls = replay(factors, lambda w: optim.LBFGS(w, **options))
        assert_allclose(trace["loss"], losses, rtol=1e-6)
        assert result.gradient_evaluations == calls


def test_float32_follows_torch_in_float32(bench):
    factors, result, trace = bench.run(optimizer="adam", lr=0.1, dtype="float32", n_samples=3001)
    assert_allclose(trace["loss"], replay(factors, lambda w: optim.Adam(w, 0.1))[0], rtol=1e-4)
    assert (result.effective_engine, result.state_bytes) == ("rows", 2 * 6 * 4)


def test_a_trillion_samples_need_no_rows(bench):
    few, many = (run.result for run in bench.sweep(n_samples=[1e6, 1e12], steps=200))
    assert many.outcome == "converged"
    assert many.measured_condition_number == pytest.approx(10, rel=1e-4)
    assert many.optimal_loss == pytest.approx(1, rel=1e-4)
    assert many.seconds > 1e4 * few.seconds


def test_results_do_not_depend_on_the_order_of_runs():
    levels = {
        "optimizer": ["adam", "sgd", "saga"],
        "model": ["least_squares", "logistic", "mlp"],
        "n_samples": [30, 150],
        "condition_number": [1, 10],
        "l2": [0, 0.1],
        "seed": [0, 1],
    }
    forward = Bench().sweep(steps=1, **levels)
    backward = Bench().sweep(steps=1, **{name: values[::-1] for name, values in levels.items()})
    assert [numbers(run.result) for run in forward] == [
        numbers(run.result) for run in reversed(backward)
    ]


def test_a_long_trace_is_thinned_but_keeps_both_ends(bench):
    _, result, trace = bench.run(steps=5000, lr=1e-4)
    assert len(set(trace["step"])) == len(trace["step"]) == 2000
    assert (trace["step"][0], trace["step"][-1]) == (0, 5000)
    assert (trace["loss"][0], trace["loss"][-1]) == (result.initial_loss, result.final_loss)


def test_the_tolerance_ends_a_run_only_if_asked(bench):
    whole, cut = (bench.run(steps=300, stop_at_tolerance=stop) for stop in (False, True))
    assert (whole.result.stop_reason, cut.result.stop_reason) == ("steps", "tolerance")
    assert whole.result.passes_to_tolerance == cut.result.data_passes == cut.result.steps_taken
    assert cut.trace["relative_gap"][-1] <= 1e-6 < cut.trace["relative_gap"][-2]
