"""Sparse rows times a matrix with a column for each class, and their transpose times another.

scipy's own products wait for each of the matrix's rows to come from memory.
"""

from typing import Any

import numpy as np

from optsweep_core.kernels.compiler import compiled, formula
from optsweep_core.kernels.simd import lanes_of, load, prefetch, repeat, store_first
from optsweep_core.linalg.arrays import Array

ENTRIES_AHEAD = 16


def rows_times(x: Any, matrix: Array) -> Array:
    product = np.zeros((x.shape[0], matrix.shape[1]), matrix.dtype)
    _multiply(x.data, x.indices, x.indptr, np.ascontiguousarray(matrix), product, False)
    return product


def transposed_rows_times(x: Any, matrix: Array) -> Array:
    product = np.zeros((x.shape[1], matrix.shape[1]), matrix.dtype)
    _multiply(x.data, x.indices, x.indptr, product, np.ascontiguousarray(matrix), True)
    return product


@formula
def fetch_numbers(array: Array, first: Any, count: Any) -> None:
    """Ask early for every cache line that holds one of these numbers."""
    last, line = np.intp(first) + np.intp(count) - 1, lanes_of(array)
    for k in range(np.intp(first), last + line, line):
        prefetch(array, min(k, last))


@compiled
def _multiply(
    values: Array, columns: Array, starts: Array, by_column: Array, by_row: Array, transposed: bool
) -> None:
    """Add to `by_row` from `by_column`, or if `transposed` the other way."""
    width, number, end = by_row.shape[1], by_row.dtype.type, starts[-1]
    for i in range(len(starts) - 1):
        for k in range(0, width, lanes_of(by_row)):
            left = width - k
            row = load(by_row, i * width + k, left, repeat(number(0)))
            for entry in range(starts[i], starts[i + 1]):
                if k == 0 and entry + ENTRIES_AHEAD < end:
                    fetch_numbers(by_column, columns[entry + ENTRIES_AHEAD] * width, width)
                place, value = columns[entry] * width + k, repeat(number(values[entry]))
                column = load(by_column, place, left, value)
                if transposed:
                    store_first(by_column, place, left, column + value * row)
                else:
                    row = row + value * column
            if not transposed:
                store_first(by_row, i * width + k, left, row)
