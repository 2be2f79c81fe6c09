"""The triangular factor of a tall matrix, taken a block of rows at a time."""

from collections.abc import Iterable

import numpy as np

from optsweep_core.linalg.arrays import Array
from optsweep_core.linalg.lapack import call_lapack


def triangle(parts: Iterable[Array], height: int, width: int) -> Array:
    """A matrix of at most `width` rows whose Gram matrix is that of the stacked parts.

    It comes from Householder QR, since forming the Gram matrix would lose half the digits.
    The parts are overwritten.
    """
    if height <= width:
        return np.vstack(list(parts), dtype=np.float64)
    upper = np.zeros((width, width), order="F")
    panel = min(width, 4 if width < 64 else 32)
    scales, work = np.empty((2, panel * width))
    for part in parts:
        block, rows = np.asfortranarray(part, np.float64), len(part)
        call_lapack("dtpqrt", rows, width, 0, panel, upper, width, block, rows, scales, panel, work)
    return upper
