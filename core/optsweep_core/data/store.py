"""Builds a run's data, and keeps the pieces that the next run is likely to share."""

from collections.abc import Callable, Hashable
from typing import Any

from optsweep_core.data.arrays import Array, Checkpoint, carry_on
from optsweep_core.data.design import Design, Rows, Source
from optsweep_core.data.factorize import Uploaded
from optsweep_core.data.synthetic import Gaussians, Population, Synthetic
from optsweep_core.domain.factors import Factors


class Latest:
    """A value and the latest of what was derived from it. The old goes before the new is built."""

    __slots__ = ("_children", "_key", "value")

    def __init__(self, key: Hashable = None, value: Any = None) -> None:
        self._key, self.value = key, value
        self._children: dict[str, Latest] = {}

    def derive(self, name: str, key: Hashable, build: Callable[[], Any]) -> "Latest":
        if name not in self._children or self._children[name]._key != key:
            self.forget(name)
            self._children[name] = Latest(key, build())
        return self._children[name]

    def get[T](self, name: str, key: Hashable, build: Callable[[], T]) -> T:
        value: T = self.derive(name, key, build).value
        return value

    def forget(self, name: str) -> None:
        self._children.pop(name, None)


class Data:
    """A run's design and rows. Whatever else depends on them can be kept in `cache`."""

    def __init__(
        self,
        factors: Factors,
        root: Latest,
        load: Callable[[], Array] | None = None,
        digest: str | None = None,
        checkpoint: Checkpoint = carry_on,
    ) -> None:
        self._factors, self._checkpoint = factors, checkpoint
        if factors.dataset is None:
            source = _synthetic(factors, root)
        elif load is None:
            raise ValueError(f"The rows of data set {factors.dataset} were not provided")
        else:
            key = digest or factors.dataset
            source = root.derive("data", key, lambda: Uploaded(load, checkpoint))
        self._source: Source = source.value
        raw = self._source.factor
        self.n_samples, self.n_features = raw.n_samples, int(raw.columns.shape[1])
        intercept, standardize = factors.has_intercept, factors.standardize
        self.cache = source.derive(
            "design",
            (intercept, standardize),
            lambda: Design(raw, intercept=intercept, standardize=standardize),
        )
        self.design: Design = self.cache.value

    def draw_rows(self) -> Rows:
        """A network has biases of its own, so its rows get no column of ones."""
        model, dtype = self._factors.model, self._factors.dtype
        raw = self._source.raw_rows(model, self._checkpoint)
        return self.design.rows(raw, dtype, ones=self.design.intercept and model != "mlp")


def _synthetic(factors: Factors, root: Latest) -> Latest:
    seed, n, d, rotate = factors.seed, factors.n_samples, factors.n_features, bool(factors.rotate)
    assert n is not None
    assert d is not None
    population = root.derive("data", (seed, d, rotate), lambda: Population(seed, d, rotate=rotate))
    gaussians = population.derive("gaussians", n, lambda: Gaussians(seed, n, d))
    key = factors.condition_number, factors.largest_eigenvalue, factors.noise, factors.spectrum
    return gaussians.derive(
        "source", key, lambda: Synthetic(factors, population.value, gaussians.value)
    )
