"""A run's data, built through a cache so that neighbouring runs share it."""

from collections.abc import Callable
from typing import NamedTuple

from optsweep_core.datasets.cache import Cache
from optsweep_core.datasets.design import Design, Rows
from optsweep_core.datasets.quadratic import Quadratic
from optsweep_core.datasets.synthetic import Gaussians, Labeller, Law, Population, Synthetic
from optsweep_core.datasets.uploaded import StoredTable, Uploaded
from optsweep_core.devices.base import Device
from optsweep_core.devices.cpu import CPU
from optsweep_core.domain.options import picked
from optsweep_core.domain.specs.factors import Factors
from optsweep_core.linalg.arrays import Array


class Targets(NamedTuple):
    """How a model gets its targets. By default they are linear, or an upload's own numbers."""

    synthetic: Callable[[Synthetic], Labeller] | None = None
    uploaded: Callable[[Array], Array] | None = None


class Data:
    """A source's columns as models see them. The rows are only made if a run needs them."""

    def __init__(self, source: Synthetic | Uploaded, intercept: bool, standardize: bool) -> None:
        self._source, self._cache, self.intercept = source, Cache(), intercept
        self.design = Design(source.reduced, intercept=intercept, standardize=standardize)
        self.n_samples = source.reduced.n_samples
        self.n_features = int(source.reduced.columns.shape[1])

    def rows(self, targets: Targets, dtype: str, ones: bool, device: Device = CPU) -> Rows:
        """With `ones`, the last column is for an intercept."""
        on_host = self._cache.get(_draw_rows, self._source, self.design, targets, dtype, ones)
        return on_host if device is CPU else self._cache.get(_move_rows, on_host, device)

    def quadratic(self, l2: float) -> Quadratic:
        """Least squares on this data."""
        return self._cache.get(Quadratic, self.design, l2)


def open_data(factors: Factors, cache: Cache, table: StoredTable | None = None) -> Data:
    source: Synthetic | Uploaded
    if factors.dataset is None:
        assert factors.n_samples is not None
        assert factors.n_features is not None
        cache.forget(Uploaded)
        population = cache.get(Population, factors.seed, factors.n_features, bool(factors.rotate))
        gaussians = cache.get(Gaussians, population, factors.n_samples)
        source = cache.get(Synthetic, gaussians, picked(Law, factors))
    elif table is None:
        raise ValueError(f"The rows of data set {factors.dataset} were not provided")
    else:
        cache.forget(Population)
        source = cache.get(Uploaded, table)
    return cache.get(Data, source, factors.has_intercept, factors.standardize)


def _draw_rows(
    source: Synthetic | Uploaded, design: Design, targets: Targets, dtype: str, ones: bool
) -> Rows:
    if isinstance(source, Uploaded):
        raw = source.raw_rows(targets.uploaded)
    else:
        raw = source.raw_rows(targets.synthetic(source) if targets.synthetic else None)
    return design.rows(raw, dtype, ones=ones)


def _move_rows(rows: Rows, device: Device) -> Rows:
    return Rows(device.put(rows.x), device.put(rows.y))
