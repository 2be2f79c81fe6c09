"""The array type, and the blocks of rows in which large arrays are worked through."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from optsweep_core.interrupts import stop_if_asked

Array = NDArray[Any]


def block_rows(width: int, device: str = "cpu") -> int:
    """Rows to handle at once: on a CPU few enough to stay in cache, on a GPU enough to fill it."""
    return max(512, (2**24 if device == "cuda" else 2**15) // width)


def blocks(count: int, size: int) -> Iterator[slice]:
    """Slices that cover `count` items. The work can be stopped before each one."""
    for start in range(0, count, size):
        stop_if_asked()
        yield slice(start, min(start + size, count))
