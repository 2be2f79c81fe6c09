"""The suite that every registered optimizer passes."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from optsweep_core.domain.errors import Invalid
from optsweep_core.optimizers import OPTIMIZERS
from optsweep_core.optimizers.torch_adapter import TorchOptimizer
from tests.training.support import grid, numbers

pytestmark = pytest.mark.parametrize(
    "name", [name for name, kind in OPTIMIZERS.items() if not kind.info.needs_hidden_matrices]
)


def test_it_is_described(name):
    info = OPTIMIZERS[name].info
    assert all([info.family, info.description, info.memory, info.cost_per_step])
    assert all(rule.description for rule in info.options.values())
    assert info.tuned == (not issubclass(OPTIMIZERS[name], TorchOptimizer))


@pytest.mark.parametrize("model", ["least_squares", "logistic", "mlp"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_it_descends_with_its_defaults_and_repeats(bench, name, model, dtype):
    keys = {"optimizer": name, "model": model, "dtype": dtype, "steps": 4, "n_samples": 40}
    if (name, model) == ("newton", "mlp"):
        with pytest.raises(Invalid, match="indefinite"):
            grid(**keys)
        return
    _, result, trace = bench.run(l2=0.01, **keys)
    assert result.optimal_loss is None or result.final_loss > result.optimal_loss * (1 - 1e-5)
    assert result.final_loss < result.initial_loss
    assert_array_equal(trace["step"], range(5))
    assert trace["data_passes"][0] == 0 < trace["data_passes"][1] <= result.data_passes
    assert result.seconds > 0
    assert numbers(bench.result(l2=0.01, **keys)) == numbers(result)


def test_both_engines_agree(bench, name):
    reduced, rows = bench.sweep(optimizer=name, n_features=70, steps=4, engine=["auto", "rows"])
    assert_allclose(reduced.trace["loss"], rows.trace["loss"], rtol=1e-8)
    assert reduced.result.data_passes == rows.result.data_passes


@pytest.mark.parametrize(
    "problem",
    [
        {"n_samples": 5, "n_features": 12},
        {"n_samples": 1},
        {"n_features": 1},
        {"condition_number": 1e4},
        {"condition_number": 1, "noise": 0},
    ],
)
def test_the_automatic_rate_never_diverges(bench, name, problem):
    sizes = "auto" if OPTIMIZERS[name].info.batches == "never" else ["auto", 1, 7, 32, 1000]
    steps = 30 if OPTIMIZERS[name].info.tuned else 2
    keys = {"n_samples": 33, **problem}
    for run in bench.sweep(optimizer=name, batch_size=sizes, steps=steps, seed=[0, 1], **keys):
        assert run.result.outcome != "diverged", run.factors


def test_a_rate_from_theory_is_safe_on_logistic_loss(bench, name):
    keys = {"optimizer": name, "model": "logistic", "condition_number": 1e4, "n_samples": 60}
    if OPTIMIZERS[name].info.default_lr is None:
        runs = bench.sweep(batch_size=["auto", 1, 16], steps=10, **keys)
        assert "diverged" not in {run.result.outcome for run in runs}
    else:
        assert bench.result(steps=1, **keys).effective_lr <= OPTIMIZERS[name].info.default_lr


def test_each_option_changes_the_run(bench, name):
    """An option that is accepted and then dropped would mislabel a result."""
    options = OPTIMIZERS[name].info.options
    others = {"line_search_fn": "strong_wolfe", "max_eval": 3, "beta": 0.3, "beta2_decay": -0.1}
    others |= {"eta2": 2, "d": 9, "step_size1": 1, "step_size2": 0.01, "tolerance_grad": 9}
    others |= {"eps1": 100}
    base = {"name": name, "lr": 0.02 if OPTIMIZERS[name].info.default_lr is None else 0.7}
    base |= {"weight_decay": 0.1} if "weight_decay" in options else {}
    base |= {"lr": 2.5} if "line_search" in options else {}
    base |= {"max_iter": 5} if "max_iter" in options else {}
    base |= {"batch_size": 100} if name == "adafactor" else {}
    base |= {"beta2": 0.5} if "amsgrad" in options else {}
    usual = bench.run(optimizer=base, steps=30).trace["loss"]
    for option, rule in options.items():
        by_type = {"bool": not rule.default, "int": 2, "float": 0.3}
        value = others.get(option) or by_type.get(rule.type, rule.choices[-1:] and rule.choices[-1])
        changed = bench.run(optimizer=base | {option: value}, steps=30).trace["loss"]
        assert not np.array_equal(usual, changed), option


def test_a_target_of_zeros_has_converged_at_step_0(bench, name):
    table = np.c_[np.arange(8.0).reshape(4, 2) ** 2, np.zeros(4)]
    result = bench.result(table, optimizer=name, steps=3)
    assert (result.outcome, result.relative_gap, result.passes_to_tolerance) == ("converged", 0, 0)
    assert bench.result(table, optimizer=name, stop_at_tolerance=True).steps_taken == 0


def test_features_of_zeros_leave_nothing_to_gain(bench, name):
    result = bench.result([[0, 1], [0, 2]], optimizer=name, intercept=False, steps=2)
    assert (result.outcome, result.final_loss, result.rank) == ("converged", 2.5, 0)


def test_an_absurd_rate_gives_a_strict_result(bench, name):
    result = bench.result(optimizer=name, lr=1e200, steps=3)
    json.dumps(result.model_dump(), allow_nan=False)
    assert result.outcome != "converged"
