"""Builds a run's data through a cache, so that neighbouring runs share it."""

import numpy as np
from scipy.sparse import issparse

from optsweep_core.datasets.cache import Cache
from optsweep_core.datasets.data import Data, DenseData, NoData
from optsweep_core.datasets.design import Design
from optsweep_core.datasets.sparse import Matrix, sparse_data
from optsweep_core.datasets.splits import Split
from optsweep_core.datasets.synthetic import (
    Gaussians,
    Law,
    Population,
    Synthetic,
    Targets,
    redraws_rotation,
)
from optsweep_core.datasets.uploaded import StoredTable, Subset, Uploaded
from optsweep_core.domain.options import picked
from optsweep_core.domain.specs.factors import Factors


class SparseSource:
    def __init__(self, table: Matrix) -> None:
        self.table = table


def split_of(factors: Factors) -> Split | None:
    return picked(Split, factors) if factors.validation or factors.test else None


def open_data(
    factors: Factors, targets: Targets, cache: Cache, table: StoredTable | None = None
) -> Data:
    source: Synthetic | Uploaded | SparseSource
    n, d = factors.n_samples, factors.n_features
    if factors.dataset is not None:
        if table is None:
            raise ValueError(f"The rows of data set {factors.dataset} were not provided")
        cache.forget(Population)
        source = cache.get(_open_table, table)
    elif n is None or d is None:
        return NoData()
    else:
        cache.forget(_open_table)
        rotate = bool(factors.rotate)
        population = cache.get(Population, factors.seed, d, rotate, redraws_rotation(n, d))
        source = cache.get(Synthetic, cache.get(Gaussians, population, n), picked(Law, factors))
    # Without a split, the columns are the same whatever the targets, and all models share them.
    split = split_of(factors)
    by_model = targets if split else Targets()
    return cache.get(_data, source, split, by_model, factors.has_intercept, factors.standardize)


def _open_table(stored: StoredTable) -> Uploaded | SparseSource:
    table = stored.load()
    return SparseSource(table) if issparse(table) else Uploaded(stored, table)


def _data(
    source: Synthetic | Uploaded | SparseSource,
    split: Split | None,
    targets: Targets,
    intercept: bool,
    standardize: bool,
) -> Data:
    if isinstance(source, SparseSource):
        return sparse_data(source.table, split, targets.classes, intercept, standardize)
    n = source.reduced.n_samples
    if split is None:
        return DenseData(
            source, n, Design(source.reduced, intercept=intercept, standardize=standardize)
        )

    table = np.empty((n, source.reduced.columns.shape[1] + 1))
    for part, features, labels in source.raw_rows(targets).blocks:
        table[part, :-1], table[part, -1] = features, labels
    parts = split.rows(n, table[:, -1] if targets.classes else None)
    subsets = {name: Subset(table[rows], source.n_classes) for name, rows in parts.items()}
    design = Design(subsets["train"].reduced, intercept=intercept, standardize=standardize)
    found = {name: DenseData(subsets[name], len(rows), design) for name, rows in parts.items()}
    data = found.pop("train")
    data.held_out = dict(found)
    return data
