"""Data reduced to a few rows, and the columns that a model is fit to.

The n rows of [X y 1] equal U·T for some U with orthonormal columns, and T has at most d + 2
rows. Lengths and angles of columns, and with them every least-squares loss, need T alone.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from optsweep_core.linalg.arrays import Array
from optsweep_core.linalg.reflections import Reflections

# A column whose deviation is below this share of its mean varies by rounding alone.
CONSTANT = 1e-13


@dataclass(frozen=True)
class ReducedRows:
    """The columns of T. X's are `columns`·Qᵀ, if there is a rotation Q still to apply."""

    n_samples: int
    columns: Array
    target: Array
    ones: Array
    rotation: Reflections | None = None
    triangular: bool = False
    """Whether `columns` is known to be upper triangular, and of full rank."""

    @cached_property
    def features(self) -> Array:
        if self.rotation is None:
            return np.ascontiguousarray(self.columns)
        return self.rotation.times_rows(self.columns, triangular=self.triangular)


class RawRows(NamedTuple):
    blocks: Iterator[tuple[slice, Array, Array]]
    """Where each block belongs, its features and its targets."""
    spare: Array | None
    """The memory that the blocks are read from, if it may be overwritten as they are."""


@dataclass(frozen=True, eq=False)
class Rows:
    x: Any
    """An array on some device, or a `scipy.sparse.csr_array`."""
    y: Any


def penalty(n_features: int, intercept: bool, l2: float) -> Array | None:
    """Each column's l2, which the intercept is spared."""
    return l2 * (np.arange(n_features + intercept) < n_features) if l2 else None


class Design:
    """A source's columns, standardized if asked, and then a column of ones for an intercept."""

    def __init__(self, raw: ReducedRows, *, intercept: bool, standardize: bool) -> None:
        self.intercept = intercept
        self.reduced = raw
        self._shift_and_scale: tuple[Array, Array] | None = None
        if not (intercept or standardize):
            return
        columns = self._standardized(raw) if standardize else raw.features
        if intercept:
            columns = np.column_stack([columns, raw.ones])
        self.reduced = ReducedRows(raw.n_samples, columns, raw.target, raw.ones)

    @property
    def width(self) -> int:
        return int(self.reduced.columns.shape[1])

    def penalty(self, l2: float) -> Array | None:
        return penalty(self.width - self.intercept, self.intercept, l2)

    def rows(self, raw: RawRows, n: int, dtype: str, *, ones: bool) -> Rows:
        """The rows themselves, built a block at a time so that no second copy ever exists."""
        d = self.width - self.intercept
        size = n * (d + ones)
        memory = np.empty(size, dtype) if raw.spare is None else raw.spare.reshape(-1).view(dtype)
        x, y = memory[:size].reshape(n, -1), np.empty(n, dtype)
        for part, features, targets in raw.blocks:
            y[part] = targets
            if self._shift_and_scale is not None:
                shift, scale = self._shift_and_scale
                features = (features - shift) * scale
            x[part, :d] = features
            x[part, d:] = 1
        return Rows(x, y)

    def _standardized(self, raw: ReducedRows) -> Array:
        """Without an intercept, centring would change what can be fit, so columns only scale."""
        mean = raw.ones @ raw.features / raw.n_samples
        centred = raw.features - np.outer(raw.ones, mean)
        deviation = np.hypot.reduce(centred, initial=0.0) / math.sqrt(raw.n_samples)
        varies = deviation > CONSTANT * np.abs(mean)
        scale = np.where(varies, 1 / np.where(varies, deviation, 1), float(not self.intercept))
        self._shift_and_scale = mean * self.intercept, scale
        columns: Array = (centred if self.intercept else raw.features) * scale
        return columns
