"""`passes` gives unlike methods equal work. The result is a point that was really reached."""

import pytest
from numpy.testing import assert_allclose

from optsweep_core.optimizers import OPTIMIZERS

HARD = {"model": "logistic", "n_features": 20, "condition_number": 1e3, "l2": 1e-4}
SEARCHING = {"line_search_fn": "strong_wolfe"}


@pytest.mark.parametrize("passes", [0.5, 12, 33])
@pytest.mark.parametrize("name", [name for name in OPTIMIZERS if name != "muon"])
def test_no_method_goes_past_the_budget_or_stops_far_short_of_it(bench, name, passes):
    _, result, trace = bench.run(optimizer=name, passes=passes, **HARD)
    dearest_update = {"newton": 21, "bfgs": 4}.get(name, 1)
    assert passes - dearest_update < result.data_passes <= passes
    assert result.stop_reason == "passes"
    assert (trace["data_passes"][-1], trace["loss"][-1]) == (result.data_passes, result.final_loss)
    assert len(set(trace["step"])) == len(trace["step"]) == result.steps_taken + 1


@pytest.mark.parametrize("name", ["sgd", "nesterov", "saga", "svrg", "bfgs", "newton"])
def test_the_result_is_that_of_a_run_of_so_many_steps(bench, name):
    keys = {"optimizer": name, "validation": 0.2, "record_every": 1000, **HARD}
    budgeted = bench.result(passes=30, **keys)
    counted = bench.result(steps=budgeted.steps_taken, **keys)
    for field in (
        "final_loss",
        "metrics",
        "data_passes",
        "gradient_evaluations",
        "parameter_error",
    ):
        assert getattr(budgeted, field) == getattr(counted, field)


@pytest.mark.parametrize("passes", [7, 30])
def test_lbfgs_ends_on_an_iterate_within_its_step(bench, passes):
    one_by_one = bench.result(
        optimizer={"name": "torch_lbfgs", "max_iter": 1}, steps=passes, **HARD
    )
    for _, result, _ in bench.sweep(optimizer=["lbfgs", "torch_lbfgs"], passes=passes, **HARD):
        assert result.final_loss == pytest.approx(one_by_one.final_loss, rel=1e-7)
    entries = [{"name": name, **SEARCHING} for name in ("lbfgs", "torch_lbfgs")]
    ours, torchs = bench.sweep(optimizer=entries, passes=passes, **HARD)
    assert_allclose(ours.trace["loss"], torchs.trace["loss"], rtol=1e-7)
    assert passes - 2 <= ours.result.data_passes <= passes


def test_a_method_that_has_nothing_left_to_spend_on_ends(bench):
    result = bench.result(optimizer="bfgs", passes=1e6)
    assert (result.outcome, result.stop_reason) == ("converged", "passes")
    assert result.steps_taken < 100
