"""The rate of each update: a linear warm-up, and then a decay over the updates that remain."""

from collections.abc import Callable
from typing import Any

import numpy as np

from optsweep_core.devices.base import Number
from optsweep_core.optimizers.transforms import Recipe

Schedule = Callable[[Any], Number]
"""Gives the rate of an update from its number, which starts at 0. It takes arrays of those too."""

# The multiplier after the warm-up, from the share of that phase that has passed, and from the
# warm-up's length over the count of updates so far.
DECAYS: dict[str, Callable[[Any, Any], Any]] = {
    "constant": lambda passed, ratio: 1.0,
    "linear": lambda passed, ratio: 1 - passed,
    "cosine": lambda passed, ratio: (1 + np.cos(np.pi * passed)) / 2,
    "inverse_sqrt": lambda passed, ratio: ratio**0.5,
}


def schedule_of(recipe: Recipe, rate: float, updates: int) -> Schedule:
    """For a run of so many updates."""
    if not recipe.changes_rate:
        return lambda _: rate
    decay, rising = DECAYS[recipe.lr_schedule], round(recipe.warmup * updates)

    def schedule(update: Any) -> Number:
        warming = (update + 1) / max(rising, 1)
        decayed = decay((update - rising) / max(updates - rising, 1), 1 / warming)
        if isinstance(update, np.ndarray):
            return rate * np.where(update < rising, warming, decayed)
        return rate * float(warming if update < rising else decayed)

    return schedule
