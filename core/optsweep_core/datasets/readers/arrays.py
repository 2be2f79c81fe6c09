"""Reads NumPy's and SciPy's arrays, never with pickle. A vector is a column, a matrix several."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

import numpy as np
import polars as pl
from scipy import sparse

from optsweep_core.datasets.readers.sheets import (
    Block,
    Sheet,
    block_rows,
    check_width,
    numbered,
    refusing_damage,
)
from optsweep_core.datasets.readers.sparse_sheet import SparseSheet, check_sparse_shape
from optsweep_core.datasets.readers.words import folded
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.limits import Limits

NUMBERS, WORDS = "biuf", "US"
PICKLED = np.empty((), object)


def open_npy(file: IO[bytes], limits: Limits) -> Sheet:
    with refusing_damage("a NumPy array"):
        array = _loaded(lambda: np.load(file, allow_pickle=False))
    if array.dtype.names:
        return _sheet({name: array[name] for name in array.dtype.names}, None, limits)
    if flaw := _flaw(array, array.shape[0] if array.ndim == 2 else -1):
        fix = "Save one matrix with the target as a column, or use numpy.savez(file, X=X, y=y)"
        raise Invalid(f"it {flaw.partition(', not')[0]}", field="file", fix=fix)
    sheet = _sheet({"": array}, None, limits)
    sheet.names, sheet.groups = numbered(len(sheet.names)), {}
    return sheet


def open_npz(file: IO[bytes], target: str | None, limits: Limits) -> Sheet | SparseSheet:
    file.seek(0)
    with refusing_damage("NPZ"), np.load(file, allow_pickle=False) as archive:
        check_width(len(archive), limits)
        if {"format", "shape", "data"} <= set(archive):
            rows, width = archive["shape"].tolist()
            check_sparse_shape(rows, width, limits)
            file.seek(0)
            matrix = sparse.load_npz(file)
            if matrix.format in ("csr", "csc", "bsr"):
                matrix.check_format()  # Compiled code trusts the entries' positions.
            matrix = sparse.csr_array(matrix).astype(np.float64, casting="same_kind")
            return SparseSheet(matrix, np.arange(matrix.shape[0]) + 1, [])
        return _sheet(
            {name: _loaded(lambda n=name: archive[n]) for name in archive}, target, limits
        )


def _loaded(load: Callable[..., Any]) -> Any:
    try:
        return np.asarray(load())
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        return PICKLED


def _sheet(arrays: Mapping[str, Any], target: str | None, limits: Limits) -> Sheet:
    shaped = {name: array for name, array in arrays.items() if array.shape}
    targets = [array for name, array in shaped.items() if folded(name) == folded(target or "")]
    lengths = Counter(len(array) for array in targets or shaped.values())
    n_rows = max(lengths, key=lambda length: (lengths[length], length), default=0)
    vectors: list[Any] = []

    def blocks(columns: list[int]) -> Iterator[Block]:
        for start in range(0, n_rows, step := block_rows(len(columns))):
            parts = [vectors[column][start : start + step] for column in columns]
            with refusing_damage("text"):
                parts = [
                    p if p.dtype.kind in NUMBERS else pl.Series(p.astype(str).tolist())
                    for p in parts
                ]
            yield Block(np.arange(start, min(start + step, n_rows)) + 1, parts)

    sheet = Sheet([], blocks, n_rows=n_rows)
    for name, array in arrays.items():
        if flaw := _flaw(array, n_rows):
            sheet.unusable[len(vectors)] = flaw
        count = 1 if flaw else math.prod(array.shape[1:])
        check_width(len(vectors) + count, limits)
        if count > 1:
            sheet.groups[name] = list(range(len(vectors), len(vectors) + count))
        sheet.names += [f"{name}_{n}" for n in range(count)] if count > 1 else [name]
        vectors += [None] if flaw else list(array.reshape(n_rows, count).T)
    return sheet


def _flaw(array: Any, n_rows: int) -> str | None:
    if array.dtype.hasobject:
        return "holds Python objects, which need pickle and are never loaded"
    if array.dtype.kind not in NUMBERS + WORDS or not array.dtype.itemsize:
        return f"holds {shown(str(array.dtype))}, which is neither real numbers nor text"
    if array.shape[:1] != (n_rows,) or not array.size:
        return f"has the shape {array.shape}, not {n_rows:,} rows like the target"
    return None
