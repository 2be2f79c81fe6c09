"""What the numerical modules share: the array type, blocks of rows and random streams."""

from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Checkpoint = Callable[[], None]
"""Called between pieces of long work, which it may end by raising."""


def carry_on() -> None:
    """The checkpoint of work that nothing interrupts."""


def block_rows(width: int, device: str = "cpu") -> int:
    """Rows to handle at once: on a CPU few enough to stay in cache, on a GPU enough to fill it."""
    return max(512, (2**24 if device == "cuda" else 2**15) // width)


def blocks(count: int, size: int, checkpoint: Checkpoint = carry_on) -> Iterator[slice]:
    for start in range(0, count, size):
        checkpoint()
        yield slice(start, min(start + size, count))


class Stream(IntEnum):
    """Each use of a seed has its own stream. Renumbering one would change every result."""

    POPULATION = 0
    TRIANGLE = 1
    ROWS = 2
    TARGETS = 3
    TEACHER = 4
    START = 5
    BATCHES = 6

    def generator(self, seed: int, *sizes: int) -> np.random.Generator:
        # Fixed-width words, so that a large seed cannot spell another seed and a size.
        words = np.array((self.value, seed, *sizes), "<u8").view("<u4")
        return np.random.Generator(np.random.SFC64(words))
