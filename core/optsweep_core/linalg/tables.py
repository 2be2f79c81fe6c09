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
    rows = np.array(list(columns.values()), "<f8").T
    return np.ascontiguousarray(rows).view(row_type(tuple(columns)))[:, 0]
