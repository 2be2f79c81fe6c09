"""Data as a model sees it."""

from abc import ABC, abstractmethod
from typing import ClassVar

from optsweep_core.datasets.cache import Cache
from optsweep_core.datasets.design import Design, Rows, penalty
from optsweep_core.datasets.quadratic import Curvature, Quadratic
from optsweep_core.datasets.synthetic import Synthetic, Targets
from optsweep_core.datasets.uploaded import Subset, Uploaded
from optsweep_core.devices.base import Device
from optsweep_core.devices.cpu import CPU
from optsweep_core.linalg.arrays import Array

Source = Synthetic | Uploaded | Subset


class Data(ABC):
    """The rows to train on. They are only made once a run needs them."""

    sparse: ClassVar[bool] = False

    def __init__(self, n_samples: int, n_features: int, n_classes: int, intercept: bool) -> None:
        self.n_samples, self.n_features, self.intercept = n_samples, n_features, intercept
        self.n_classes = n_classes
        """It has a meaning only for a classifier."""
        self.held_out: dict[str, Data] = {}
        """The validation and test rows, if any, with their columns treated as these are."""
        self._cache = Cache()

    @abstractmethod
    def rows(self, targets: Targets, dtype: str, ones: bool, device: Device = CPU) -> Rows:
        """With `ones`, the last column is for an intercept."""

    @abstractmethod
    def curvature(self, l2: float) -> Curvature | None:
        """That of least squares on this data."""

    def penalty(self, l2: float) -> Array | None:
        return penalty(self.n_features, self.intercept, l2)


class NoData(Data):
    """For a model that brings its own, or needs none."""

    def __init__(self) -> None:
        super().__init__(1, 0, 0, intercept=False)

    def rows(self, targets: Targets, dtype: str, ones: bool, device: Device = CPU) -> Rows:
        raise NotImplementedError("This model does not train on the sweep's data")

    def curvature(self, l2: float) -> None:
        return None


class DenseData(Data):
    def __init__(self, source: Source, n_samples: int, design: Design) -> None:
        n_features = design.width - design.intercept
        super().__init__(n_samples, n_features, source.n_classes, design.intercept)
        self._source, self.design = source, design

    def rows(self, targets: Targets, dtype: str, ones: bool, device: Device = CPU) -> Rows:
        arguments = self._source, self.n_samples, self.design, targets, dtype, ones
        on_host = self._cache.get(_draw_rows, *arguments)
        return on_host if device is CPU else self._cache.get(_move_rows, on_host, device)

    def quadratic(self, l2: float) -> Quadratic:
        """Least squares on this data."""
        return self._cache.get(Quadratic, self.design, l2)

    def curvature(self, l2: float) -> Curvature:
        return self.quadratic(l2).curvature


def _draw_rows(
    source: Source, n: int, design: Design, targets: Targets, dtype: str, ones: bool
) -> Rows:
    return design.rows(source.raw_rows(targets), n, dtype, ones=ones)


def _move_rows(rows: Rows, device: Device) -> Rows:
    return Rows(device.put(rows.x), device.put(rows.y))
