"""Tables of doubles whose columns have names, as NumPy's structured arrays. Traces are such."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from optsweep_core.linalg.arrays import Array


@lru_cache(maxsize=256)
def row_type(names: tuple[str, ...]) -> np.dtype[Any]:
    """Little-endian doubles, whatever the machine, so that the bytes can be stored."""
    return np.dtype([(name, "<f8") for name in names])


def named_columns(columns: Mapping[str, Array]) -> Array:
    """The columns may have a leading axis, with a row for each table."""
    table = np.empty(np.shape(next(iter(columns.values()))), row_type(tuple(columns)))
    for name, values in columns.items():
        table[name] = values
    return table
