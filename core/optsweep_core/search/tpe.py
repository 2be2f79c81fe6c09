"""Optuna's tree-structured Parzen estimator, fit afresh to the trials so far."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from optsweep_core.linalg.arrays import Array
from optsweep_core.search.samplers import Dimension


def suggested(
    dimensions: Sequence[Dimension], tried: Array, ranks: Sequence[int], count: int, seed: int
) -> Array:
    """`tried` has the places so far in their order, and `ranks` how good each was, from 0."""
    # Every worker loads this module, and only a server has Optuna.
    import optuna

    space: dict[str, Any] = {
        str(k): optuna.distributions.FloatDistribution(0, 1)
        if one.is_ordered
        else optuna.distributions.CategoricalDistribution(
            [one.place_of(value) for value in one.values]
        )
        for k, one in enumerate(dimensions)
    }
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = _fit_once(optuna.samplers.TPESampler)(
        seed=seed, n_startup_trials=1, constant_liar=False
    )
    study = optuna.create_study(sampler=sampler)
    for rank, places in zip(ranks, tried.tolist(), strict=True):
        params = {
            name: place if one.is_ordered else one.place_of(one.value_at(place))
            for name, one, place in zip(space, dimensions, places, strict=True)
        }
        study.add_trial(optuna.trial.create_trial(params=params, distributions=space, value=rank))
    trial = study.get_trials(deepcopy=False)[0]
    found = (sampler.sample_relative(study, trial, space) for _ in range(count))
    return np.array([[params[name] for name in space] for params in found])


@cache
def _fit_once(sampler: Any) -> Any:
    class FitOnce(sampler):  # type: ignore[misc]
        """All of a round's trials see the same history, and so can share its two densities."""

        def __init__(self, **options: Any) -> None:
            super().__init__(**options)
            self._fitted: dict[bool, Any] = {}

        def _build_parzen_estimator(self, *given: Any, handle_below: bool) -> Any:
            if handle_below not in self._fitted:
                self._fitted[handle_below] = super()._build_parzen_estimator(*given, handle_below)
            return self._fitted[handle_below]

    return FitOnce
