"""Data that is kept as compressed sparse rows, from its stored bytes to a model's rows."""

from typing import IO, Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from optsweep_core.datasets.data import Data
from optsweep_core.datasets.design import CONSTANT, Rows
from optsweep_core.datasets.labels import class_numbers
from optsweep_core.datasets.quadratic import Curvature
from optsweep_core.datasets.splits import Split
from optsweep_core.datasets.synthetic import Targets
from optsweep_core.devices.base import Device
from optsweep_core.devices.cpu import CPU
from optsweep_core.interrupts import stop_if_asked
from optsweep_core.linalg.arrays import Array

Matrix = Any
"""A `scipy.sparse.csr_array`."""
# ARPACK holds twice this many vectors, which must fit where an optimizer's will.
LANCZOS_VECTORS = 6


def stored_words(n_samples: int, n_entries: int) -> int:
    """The stored form of [X y] is its entries as doubles, each row's start as a 64-bit integer, and
    the entries' columns as 32-bit integers. All are little-endian, and padded to 8-byte words."""
    return n_entries + (n_samples + 1) + (n_entries + 1) // 2


def write_stored(matrix: Matrix, file: IO[bytes]) -> int:
    """Returns the count of entries. It puts the matrix into its canonical form."""
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    for part, kind in ((matrix.data, "<f8"), (matrix.indptr, "<i8"), (matrix.indices, "<i4")):
        file.write(part.astype(kind, copy=False).data)
    file.write(bytes(4 * (matrix.nnz % 2)))
    file.flush()
    return int(matrix.nnz)


def from_stored(words: Array, n_samples: int, n_features: int, n_entries: int) -> Matrix:
    values, starts, columns = np.split(words, [n_entries, n_entries + n_samples + 1])
    parts = values, columns.view("<i4")[:n_entries], starts.view("<i8").astype(np.int32)
    return sparse.csr_array(parts, shape=(n_samples, n_features + 1))


def largest_eigenvalue(x: Matrix, ridge: Array | float = 0.0) -> float:
    """Of (2/n)XᵀX + ridge, by Lanczos's method."""
    n, width = x.shape

    def times(vector: Array) -> Array:
        stop_if_asked()
        return np.asarray(x.T @ (x @ vector) * (2 / n) + ridge * vector)

    start = np.random.default_rng(0).standard_normal(width)
    if width <= LANCZOS_VECTORS:
        return float(np.linalg.eigvalsh([times(unit) for unit in np.eye(width)])[-1])
    if not times(start).any():
        return 0.0
    hessian = LinearOperator((width, width), times, dtype=np.float64)
    found = eigsh(hessian, 1, v0=start, ncv=LANCZOS_VECTORS, tol=1e-10, return_eigenvectors=False)
    return float(found[0])


def with_ones(x: Matrix) -> Matrix:
    return sparse.hstack([x, sparse.csr_array(np.ones((x.shape[0], 1)))], format="csr")


class SparseData(Data):
    sparse = True

    def __init__(
        self, x: Matrix, y: Array, classes: Array, n_classes: int, intercept: bool
    ) -> None:
        super().__init__(x.shape[0], x.shape[1], n_classes, intercept)
        self._x, self._y, self._classes = with_ones(x) if intercept else x, y, classes
        self.n_entries = int(x.nnz)
        self._largest: dict[float, float] = {}

    def rows(self, targets: Targets, dtype: str, ones: bool, device: Device = CPU) -> Rows:
        y = self._classes if targets.classes else self._y
        return Rows(self._x.astype(dtype, copy=False), y.astype(dtype))

    def curvature(self, l2: float) -> Curvature:
        if l2 not in self._largest:
            ridge = self.penalty(l2)
            self._largest[l2] = largest_eigenvalue(self._x, 0.0 if ridge is None else ridge)
        return Curvature(self._largest[l2], l2, None, self._x.shape[1])


def sparse_data(
    table: Matrix, split: Split | None, stratified: bool, intercept: bool, standardize: bool
) -> SparseData:
    """Standardizing only scales the columns, since centring them would fill in every zero."""
    x, y = table[:, :-1], table[:, [-1]].toarray()[:, 0]
    classes = class_numbers(y)
    parts: dict[str, Any] = {"train": slice(None)}
    if split is not None:
        parts = split.rows(len(y), classes if stratified else None)
    if standardize:
        x.data *= _column_scales(x[parts["train"]])[x.indices]
    found = {
        name: SparseData(x[rows], y[rows], classes[rows], int(classes.max()) + 1, intercept)
        for name, rows in parts.items()
    }
    data = found.pop("train")
    data.held_out = dict(found)
    return data


def _column_scales(x: Matrix) -> Array:
    n, width = x.shape
    mean = np.bincount(x.indices, x.data, width) / n
    zeros = n - np.bincount(x.indices, minlength=width)
    squares = np.bincount(x.indices, (x.data - mean[x.indices]) ** 2, width) + zeros * mean**2
    deviation = np.sqrt(squares / n)
    return 1 / np.where(deviation > CONSTANT * np.abs(mean), deviation, 1)
