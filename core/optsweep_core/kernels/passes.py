"""A linear model's loss and gradient, compiled. Unsigned indices spare a test of sign."""

import math
from typing import Any

import numpy as np

from optsweep_core.kernels.compiler import compiled, formula
from optsweep_core.kernels.row_losses import logistic_terms
from optsweep_core.kernels.simd import BYTES, lanes_of, load, prefetch, repeat, store, sums
from optsweep_core.linalg.arrays import Array

# Rows summed apart before they join the total, so that rounding does not grow with n.
# The product of this many numbers up to 2, and of a tile's, must be finite.
CHUNK = 512
# A tile of rows fits the nearest cache, if the rows are not very wide.
TILE_BYTES, FEWEST_ROWS, MOST_ROWS = 16384, 8, 128


@formula
def _products(x: Array, at: int, step: int, count: int, part: Any, so_far: Any) -> Any:
    """Add `count` columns of four rows, times their weights."""
    # Part of the next tile is requested here and the rest in `_weighted`, so memory never idles.
    prefetch(x, at + max(TILE_BYTES // BYTES * lanes_of(x), FEWEST_ROWS * step))
    return (
        so_far[0] + part * load(x, at, count, part),
        so_far[1] + part * load(x, at + step, count, part),
        so_far[2] + part * load(x, at + 2 * step, count, part),
        so_far[3] + part * load(x, at + 3 * step, count, part),
    )


@formula
def _scores(x: Array, at: int, step: int, weights: Array) -> Any:
    """Of four rows, `step` numbers apart."""
    lanes, zero = lanes_of(weights), repeat(weights.dtype.type(0))
    so_far, j, left = (zero, zero, zero, zero), 0, len(weights)
    while left > lanes:
        so_far = _products(x, at + j, step, lanes, load(weights, j, lanes, zero), so_far)
        j, left = j + lanes, left - lanes
    return sums(_products(x, at + j, step, left, load(weights, j, left, zero), so_far))


@formula
def _weighted(x: Array, at: int, count: int, slopes: Array, rows: int) -> Any:
    """The sum of `count` columns of a tile's rows, each times its slope."""
    index, step, k = np.uint64, x.shape[1], 0
    a = b = c = d = repeat(slopes.dtype.type(0))
    while k + 4 <= rows:
        for i in range(1, 4):
            prefetch(x, at + (rows + i) * step)
        a = a + repeat(slopes[index(k)]) * load(x, at, count, a)
        b = b + repeat(slopes[index(k + 1)]) * load(x, at + step, count, a)
        c = c + repeat(slopes[index(k + 2)]) * load(x, at + 2 * step, count, a)
        d = d + repeat(slopes[index(k + 3)]) * load(x, at + 3 * step, count, a)
        k, at = k + 4, at + 4 * step
    while k < rows:
        a = a + repeat(slopes[index(k)]) * load(x, at, count, a)
        k, at = k + 1, at + step
    return (a + b) + (c + d)


@compiled
def full_pass(
    x: Array, y: Array, weights: Array, gradient: Array, share: float, logistic: bool
) -> float:
    """Add to `gradient` and return the loss, reading each row from memory once.

    A tile of rows is scored, and joins the gradient while it is still in cache. The arithmetic
    has the precision of the weights, which may exceed that of the rows.
    """
    index, n, width, lanes = np.uint64, len(y), len(weights), lanes_of(weights)
    tile = min(max(TILE_BYTES // (width * x.itemsize) // FEWEST_ROWS, 1) * FEWEST_ROWS, MOST_ROWS)
    # Each has room for a whole register at its end.
    partial, slopes = np.zeros(width + lanes, weights.dtype), np.zeros(tile + lanes, weights.dtype)
    total, loss, product, summed = 0.0, 0.0, 1.0, 0
    for first in range(0, n, tile):
        count, k = min(tile, n - first), 0
        while k + 4 <= count:
            store(slopes, k, _scores(x, (first + k) * width, width, weights))
            k += 4
        while k < count:  # a last row stands in for all four
            store(slopes, k, _scores(x, (first + k) * width, 0, weights))
            k += 1
        if logistic:
            for i in range(index(count)):
                terms = logistic_terms(np.float64(slopes[i]), np.float64(y[index(first) + i]))
                slopes[i] = terms[0]
                loss += terms[1]
                product *= terms[2]
        else:
            for i in range(index(count)):
                error = np.float64(slopes[i] - y[index(first) + i])
                slopes[i] = 2 * error
                loss += error * error
        for j in range(0, width, lanes):
            if width - j > lanes:
                pull = _weighted(x, first * width + j, lanes, slopes, count)
            else:
                pull = _weighted(x, first * width + j, width - j, slopes, count)
            store(partial, j, load(partial, j, lanes, pull) + pull)
        summed += count
        if summed >= CHUNK or first + count == n:
            for j in range(index(width)):
                gradient[j] += share * partial[j]
                partial[j] = 0
            total, loss, product, summed = total + loss + math.log(product), 0.0, 1.0, 0
    return total * share


@compiled
def band_pass(diagonal: Array, above: Array, centre: Array, point: Array, gradient: Array) -> float:
    """Set `gradient` to that of ‖B(point − centre)‖², and return that, for a bidiagonal B."""
    last = len(diagonal) - 1
    # The gradient holds the image under B at first.
    image, total = gradient, 0.0
    for i in range(last):
        image[i] = diagonal[i] * (point[i] - centre[i]) + above[i] * (point[i + 1] - centre[i + 1])
        total += image[i] * image[i]
    image[last] = diagonal[last] * (point[last] - centre[last])
    total += image[last] * image[last]
    for i in range(last, 0, -1):
        gradient[i] = 2 * (diagonal[i] * image[i] + above[i - 1] * image[i - 1])
    gradient[0] = 2 * diagonal[0] * image[0]
    return float(total)


@compiled
def band_passes(
    diagonal: Array, above: Array, centre: Array, points: Array, gradients: Array
) -> Array:
    losses = np.empty(len(points))
    for run in range(len(points)):
        losses[run] = band_pass(diagonal, above, centre, points[run], gradients[run])
    return losses
