"""Inputs on which similar tools, torch or scikit-learn have gone wrong."""

import json

import numpy as np
import pytest

from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.service.datasets import Dataset
from optsweep_core.planning.pairings import check_dataset
from optsweep_core.planning.spec import parse_spec
from tests.training.support import LINE, grid

BOTH_LBFGS = pytest.mark.parametrize("name", ["lbfgs", "torch_lbfgs"])
STUDY = ["sgd", "momentum", "adam", "lbfgs"]


@BOTH_LBFGS
def test_lbfgs_that_turns_nan_in_float32_has_diverged_at_a_known_step(bench, name):
    result = bench.result(LINE, intercept=False, optimizer=name, lr=3, dtype="float32")
    assert (result.outcome, result.stop_reason) == ("diverged", "non_finite")
    assert result.final_loss is None
    assert f"step {result.steps_taken}" in result.note


def test_weights_that_an_update_made_nan_are_not_called_an_overflow(bench):
    entry = {"name": "adam", "eps": 0}
    zero_column = LINE[:, [0, 0, 1]] * [1, 0, 1]
    result = bench.result(zero_column, intercept=False, optimizer=entry, engine="rows")
    assert result.note == "The weights became NaN in float64 at step 1."


def test_a_rate_that_overflows_float32_ends_that_run_alone(bench):
    absurd, sane = bench.sweep(optimizer="adam", lr=[1e38, 0.1], dtype="float32")
    assert (absurd.result.outcome, sane.result.outcome) == ("diverged", "improving")
    assert absurd.result.note == "The loss overflowed in float32 at step 1."


@BOTH_LBFGS
def test_one_iteration_a_step_leaves_room_for_the_line_search(bench, name):
    entry = {"name": name, "max_iter": 1, "line_search_fn": "strong_wolfe"}
    assert bench.result(LINE * [1, 0.1], intercept=False, optimizer=entry).outcome == "converged"


@BOTH_LBFGS
def test_lbfgs_stopped_by_its_absolute_tolerance_has_stalled(bench, name):
    result = bench.result(LINE * 1e-5, intercept=False, optimizer=name)
    assert (result.outcome, result.relative_gap) == ("stalled", 1)


def test_tuned_heavy_ball_above_its_start_is_transient(bench):
    result = bench.result(optimizer="heavy_ball", condition_number=1e4)
    assert result.final_loss > 10 * result.initial_loss
    assert result.outcome == "transient"


@pytest.mark.parametrize("search", [True, False])
def test_bfgs_stays_at_the_answer_in_float32(bench, search):
    keys = {"optimizer": {"name": "bfgs", "line_search": search}, "dtype": "float32", "steps": 500}
    for run in (bench.run(LINE, intercept=False, **keys), bench.run(**keys)):
        assert run.trace["relative_gap"][100:].max() < 1e-8
        assert run.result.parameter_error < 1e-2


def test_saga_is_not_fooled_by_rows_of_zeros(bench):
    table = [[0, 0], [0, 0], [0, 0], [1, 2]]
    runs = bench.sweep(table, intercept=False, optimizer="saga", seed={"min": 0, "max": 19})
    assert max(run.result.parameter_error for run in runs) < 0.01


@pytest.mark.parametrize("name", ["sag", "saga", "svrg", "sgd", "momentum"])
def test_the_automatic_step_follows_the_largest_row(bench, name):
    table = np.random.default_rng(0).normal(size=(100, 4))
    table[:, -1] += table[:, :-1].sum(1)
    table[0] *= 100
    for run in bench.sweep(table, optimizer=name, batch_size=[1, 9], seed={"min": 0, "max": 4}):
        assert run.result.outcome != "diverged"


def test_newton_takes_the_minimum_norm_step_on_a_repeated_column(bench):
    table = np.random.default_rng(0).normal(size=(30, 3))[:, [0, 1, 1, 2]] * [1, 1e3, 1e3, 1]
    least = np.linalg.lstsq(table[:, :-1], table[:, -1])[0]
    keys = {"optimizer": "newton", "intercept": False, "steps": 1, "engine": ["auto", "rows"]}
    for _, result, _ in bench.sweep(table, **keys):
        assert (result.outcome, result.rank) == ("converged", 2)
        assert result.measured_condition_number is None
        assert result.parameter_error < 1e-12
    unmoved = bench.result(table, intercept=False, lr=1e-300)
    assert unmoved.parameter_error == pytest.approx(np.linalg.norm(least))


@pytest.mark.parametrize(
    "table",
    [
        [[-2, 0], [-1, 0], [1, 1], [2, 1]],
        [[-2, 0], [0, 0], [0, 1], [2, 1]],
        [[1, 0, 0], [2, 0, 1], [3, 0, 0], [4, 0, 1], [2, 1, 1]],
    ],
    ids=["wholly", "but for a tie", "by a rare feature"],
)
def test_separable_classes_have_no_finite_optimum(bench, table):
    for _, result, _ in bench.sweep(table, model="logistic", optimizer=["sgd", "newton"]):
        assert "No finite optimum" in result.note
        assert (result.optimal_loss, result.relative_gap) == (None, None)
        assert result.outcome in ("improving", "stalled")
    penalized = bench.result(table, model="logistic", optimizer="newton", l2=1e-8)
    assert (penalized.outcome, penalized.note) == ("converged", None)


def test_the_loss_is_zero_at_the_exact_answer(bench):
    for run in bench.sweep(LINE, intercept=False, optimizer="newton", engine=["auto", "rows"]):
        assert run.result.final_loss < 1e-28


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_outcomes_do_not_depend_on_the_units(bench, scale):
    table = np.random.default_rng(0).normal(size=(40, 4))

    def outcomes(data):
        return [run.result.outcome for run in bench.sweep(data, lr_scale=[1e-9, 0.01, 1, 3])]

    assert outcomes(table * [1, 1, 1, scale]) == ["stalled", "improving", "converged", "diverged"]


@pytest.mark.parametrize(
    ("keys", "undefined"),
    [
        ({"n_features": 1}, set()),
        ({"n_samples": 3}, {"measured_condition_number"}),
        ({"condition_number": 1}, set()),
        ({"noise": 0}, set()),
        ({"steps": 1}, {"oscillation"}),
        ({"condition_number": 1e30, "largest_eigenvalue": 1e-30, "n_features": 70}, set()),
    ],
)
def test_degenerate_problems_run_and_leave_the_undefined_null(bench, keys, undefined):
    watched = {"measured_condition_number", "oscillation", "relative_gap", "parameter_error"}
    for _, result, _ in bench.sweep(optimizer=STUDY, engine=["auto", "rows"], **keys):
        assert {name for name in watched if getattr(result, name) is None} == undefined
        assert result.final_loss >= 0


def test_a_penalty_that_makes_all_eigenvalues_equal_runs(bench):
    for run in bench.sweep(n_features=66, l2=[1e15, 1e20, 1e30], seed=[0, 1, 2]):
        assert run.result.measured_condition_number == pytest.approx(1)


def test_a_column_of_denormals_counts_as_zero(bench):
    table = np.random.default_rng(0).normal(size=(9, 3)) * [1e140, 1e-320, 1]
    result = bench.result(table, optimizer="newton")
    assert (result.outcome, result.rank, result.measured_condition_number) == ("converged", 2, None)


def test_an_overflow_that_torch_raises_is_a_result(bench):
    assert bench.result(optimizer="adamw", lr=1e38, dtype="float32").outcome == "diverged"


def test_an_explosion_is_a_strict_result(bench):
    _, result, trace = bench.run(condition_number=1e4, lr=0.1, steps=500)
    json.dumps(result.model_dump(), allow_nan=False)
    assert (result.outcome, result.stop_reason) == ("diverged", "non_finite")
    assert np.isfinite(trace["loss"]).tolist() == [True] * result.steps_taken + [False]


@pytest.mark.parametrize(
    ("keys", "field"),
    [
        ({"optimizer": "newton", "model": ["logistic", "mlp"]}, "optimizer"),
        ({"optimizer": ["sgd", "lbfgs"], "batch_size": 8}, "batch_size"),
        ({"optimizer": "saga", "device": "cuda"}, "device"),
        ({"optimizer": {"name": "nesterov", "schedule": "convex", "beta": 0.5}}, "optimizer.beta"),
        ({"optimizer": {"name": "nesterov", "schedule": "convex", "batch_size": 4}}, "lr"),
        (
            {"optimizer": {"name": "momentum", "nesterov": True, "dampening": 0.5}},
            "optimizer.dampening",
        ),
    ],
)
def test_a_pairing_that_cannot_work_is_refused(keys, field):
    with pytest.raises(Invalid) as refusal:
        grid(**keys)
    assert refusal.value.field == field


def test_logistic_is_refused_on_a_target_with_many_values():
    sweep = parse_spec({"dataset": "a", "optimizer": "sgd", "model": "logistic"}).grid
    check_dataset(sweep, Dataset.model_construct(n_classes=2, n_samples=9, name="a"))
    with pytest.raises(Invalid, match="two values"):
        check_dataset(sweep, Dataset.model_construct(n_samples=9, name="a"))


@pytest.mark.parametrize("stop", [False, True])
def test_a_start_that_overflows_has_no_gap(bench, stop):
    huge = 1e20 * np.array([[1, 2], [2, 3], [3, 7], [4, 8]])
    _, result, trace = bench.run(huge, dtype="float32", stop_at_tolerance=stop)
    assert (result.relative_gap, result.passes_to_tolerance) == (None, None)
    assert result.note == "The loss overflowed in float32 at step 0."
    assert np.isnan(trace["relative_gap"]).all()
