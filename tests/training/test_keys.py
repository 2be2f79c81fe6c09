"""Nothing that a value depends on can be left out of the key under which it is kept."""

import dataclasses
import weakref
from functools import partial

import numpy as np
import pytest

from optsweep_core.datasets.cache import Cache
from optsweep_core.domain.runs.records import RunInput
from optsweep_core.domain.specs.factors import FACTORS, Controls
from optsweep_core.training.reuse import result_keys
from tests.training.support import Bench, grid, numbers

# A second level of every factor. A new factor fails the first test here until it has one.
OTHER_LEVELS = {
    "seed": 1,
    "n_features": 4,
    "n_samples": 50,
    "condition_number": 3,
    "largest_eigenvalue": 2,
    "noise": 0.5,
    "spectrum": "linear",
    "rotate": False,
    "n_classes": 3,
    "validation": 0.2,
    "test": 0.1,
    "intercept": True,
    "standardize": True,
    "l2": 0.1,
    "dtype": "float32",
    "engine": "rows",
    "width": 3,
    "depth": 2,
    "activation": "relu",
    "optimizer": "momentum",
    "lr": 0.001,
    "lr_scale": 0.5,
    "steps": 3,
    "batch_size": 8,
    "init_scale": 2,
    "passes": 3,
    "lr_schedule": "linear",
    "warmup": 0.9,
    "clip_norm": 0.01,
    "averaging": "uniform",
    "ema_decay": 0.5,
}
NETWORK = ("width", "depth", "activation", "init_scale")
MEANINGLESS = {"least_squares": (*NETWORK, "n_classes"), "logistic": NETWORK}


def test_every_factor_has_another_level_here():
    assert set(FACTORS) - set(OTHER_LEVELS) == {"dataset", "device", "model"}


@pytest.mark.parametrize("model", ["least_squares", "logistic", "mlp_classifier"])
def test_a_run_after_one_that_differs_in_any_factor_is_as_if_it_came_first(bench, model):
    usual = {"model": model, "averaging": "ema", "optimizer": "sgd"}
    for name, level in OTHER_LEVELS.items():
        if name not in MEANINGLESS.get(model, ()):
            bench.run(**usual)
            changed = usual | {name: level}
            assert numbers(bench.result(**changed)) == numbers(Bench().result(**changed)), name


def test_every_factor_and_setting_of_a_run_changes_its_reuse_key():
    def key(factors=None, **changes):
        (run,) = grid(**{"model": "mlp_classifier", "averaging": "ema"} | (factors or {}))
        return result_keys(RunInput(run, **changes), [run], {})[0]

    settings = {"dataset_digest": "d", "tolerance": 0.1, "stop_at_tolerance": True}
    settings |= {"record": ("weight_norm",), "record_every": 3}
    fields = {field.name for field in dataclasses.fields(RunInput)}
    assert fields == {"factors", *settings}
    # The controls that a run never sees are those that only concern its sweep.
    assert set(Controls.model_fields) - fields == {
        "name",
        "divergence_threshold",
        "reuse",
        "hardware",
    }
    levels = OTHER_LEVELS | {"model": "logistic", "device": "cuda"}
    keys = [key(), *(key({name: level}) for name, level in levels.items())]
    keys += [key(**{name: value}) for name, value in settings.items()]
    assert len(set(keys)) == len(keys)
    assert key({"width": 3}) == key({"model": {"name": "mlp_classifier", "width": 3}})


class Part:
    def __init__(self, *arguments):
        self.arguments = arguments


class Whole(Part):
    pass


def test_a_builder_that_could_see_more_than_its_key_is_refused():
    cache, hidden = Cache(), []
    for build, argument in [
        (lambda _: hidden, 1),
        (hidden.append, 1),
        (partial(Part, hidden), 1),
        (Part, hidden),
        (Part, np.zeros(2)),
        (Part, grid()[0]),
    ]:
        with pytest.raises(TypeError):
            cache.get(build, argument)


def test_a_replaced_value_goes_with_all_that_was_built_from_it():
    cache = Cache()
    whole = weakref.ref(cache.get(Whole, cache.get(Part, 1), "a"))
    assert cache.get(Whole, cache.get(Part, 1), "a") is whole()
    cache.get(Part, 2)
    assert whole() is None
