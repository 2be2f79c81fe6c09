"""Arithmetic on a matrix with a row for each run. NumPy would make a temporary, in float64."""

import math

import numpy as np

from optsweep_core.kernels.compiler import compiled
from optsweep_core.linalg.arrays import Array

# Between these, a sum of squares has neither overflowed nor lost digits.
SMALLEST_SUM, LARGEST_SUM = 1e-280, 1e300


@compiled
def add_rows(target: Array, factors: Array, vectors: Array) -> None:
    for run in range(len(target)):
        factor = target.dtype.type(factors[run, 0])
        for j in range(target.shape[1]):
            target[run, j] += factor * vectors[run, j]


@compiled
def scale_rows(target: Array, factors: Array) -> None:
    for run in range(len(target)):
        factor = target.dtype.type(factors[run, 0])
        for j in range(target.shape[1]):
            target[run, j] *= factor


@compiled
def row_norms(vectors: Array) -> Array:
    """They overflow only where the norm itself does, at the vectors' precision."""
    norms = np.empty(len(vectors))
    for run in range(len(vectors)):
        total = 0.0
        for j in range(vectors.shape[1]):
            total += np.float64(vectors[run, j]) ** 2
        norm = math.sqrt(total)
        if total < SMALLEST_SUM or total > LARGEST_SUM:
            norm = 0.0
            for j in range(vectors.shape[1]):
                norm = math.hypot(norm, np.float64(vectors[run, j]))
        norms[run] = vectors.dtype.type(norm)
    return norms
