"""The independent random streams that one seed gives."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """Each use of a seed has its own stream. Renumbering one would change every result."""

    POPULATION = 0
    TRIANGLE = 1
    ROWS = 2
    TARGETS = 3
    TEACHER = 4
    START = 5
    BATCHES = 6
    SPLIT = 7
    CLASSES = 8

    def generator(self, seed: int, *sizes: int) -> np.random.Generator:
        # Fixed-width words, so that a large seed cannot spell another seed and a size.
        words = np.array((self.value, seed, *sizes), "<u8").view("<u4")
        return np.random.Generator(np.random.SFC64(words))
