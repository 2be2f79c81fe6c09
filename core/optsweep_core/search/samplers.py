"""Chooses places in a search space. Each dimension runs from 0 to 1."""

__lazy_modules__ = ["scipy.stats"]

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy.stats import qmc

from optsweep_core.domain.specs.levels import Levels
from optsweep_core.domain.values import Scalar
from optsweep_core.linalg.arrays import Array


class Dimension:
    """A list's values each take an equal stretch. Numbers lie in their order."""

    def __init__(self, levels: Levels) -> None:
        self._range, values = levels.continuous, levels.values()
        self.is_ordered = all(type(value) in (int, float) for value in values)
        self.values: list[Scalar] = sorted(values) if self.is_ordered else list(values)  # type: ignore[type-var]
        self.count = None if self._range else len(values)

    def value_at(self, place: float) -> Scalar:
        if self._range:
            return self._range.value_at(place)
        return self.values[min(int(place * len(self.values)), len(self.values) - 1)]

    def place_of(self, value: Scalar) -> float:
        """The middle, for a value that had no meaning in its run."""
        if self._range:
            return self._range.place_of(value) if isinstance(value, int | float) else 0.5
        return (self.values.index(value) + 0.5) / len(self.values) if value in self.values else 0.5


def spread_evenly(dimensions: Sequence[Dimension], count: int, seed: int) -> Array:
    """Scrambled Sobol points. A space with no more points than that is gone through in turn."""
    sizes = [dimension.count or count + 1 for dimension in dimensions]
    if math.prod(sizes) <= count:
        every = itertools.product(*((np.arange(size) + 0.5) / size for size in sizes))
        return np.array(list(itertools.islice(itertools.cycle(every), count)))
    points = qmc.Sobol(len(dimensions), rng=seed).random_base2(math.ceil(math.log2(count)))
    return np.asarray(points[:count])
