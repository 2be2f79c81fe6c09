"""A linear model's losses and gradients for several runs, which lie across the vector lanes.

BLAS would copy the rows into its own layout for each of the two products, which for a few dozen
runs takes as long as the arithmetic. Here no run's result depends on which others are beside it.
"""

import math
from typing import Any

import numpy as np

from optsweep_core.kernels.compiler import compiled, formula
from optsweep_core.kernels.passes import CHUNK
from optsweep_core.kernels.row_losses import logistic_terms
from optsweep_core.kernels.simd import lanes_of, load, prefetch, repeat, store
from optsweep_core.linalg.arrays import Array

# Six lines of two registers keep both multipliers busy, and fit the sixteen registers of AVX2.
LINES, TILE = 6, 48


@formula
def _added(sums: Any, number: Any, left: Any, right: Any) -> Any:
    factor = repeat(number)
    return sums[0] + factor * left, sums[1] + factor * right


@compiled
def _add_product(
    x: Array, first: int, lines: int, apart: int, count: int, step: int, factor: Array, into: Array
) -> None:
    """into[i] += Σ x[first + i·apart + k·step] · factor[k], for i < lines and k < count.

    `into` has room for whole groups of lines. The spare ones repeat the last.
    """
    index, lanes, runs = np.uint64, lanes_of(factor), factor.shape[1]
    zero, last = repeat(factor.dtype.type(0)), first + (lines - 1) * apart
    for line in range(0, lines, LINES):
        at = first + line * apart
        places = at, at + apart, at + 2 * apart, at + 3 * apart, at + 4 * apart, at + 5 * apart
        p, q, r = min(places[1], last), min(places[2], last), min(places[3], last)
        s, t = min(places[4], last), min(places[5], last)
        for run in range(0, runs, 2 * lanes):
            a = b = c = d = e = f = (zero, zero)
            for k in range(count):
                along = k * step
                # The first product asks for the next lines' numbers, which come from memory.
                prefetch(x, at + LINES * apart + LINES * along)
                left = load(factor, k * runs + run, lanes, zero)
                right = load(factor, k * runs + run + lanes, lanes, zero)
                a = _added(a, x[index(at + along)], left, right)
                b = _added(b, x[index(p + along)], left, right)
                c = _added(c, x[index(q + along)], left, right)
                d = _added(d, x[index(r + along)], left, right)
                e = _added(e, x[index(s + along)], left, right)
                f = _added(f, x[index(t + along)], left, right)
            to = line * runs + run
            for sums in (a, b, c, d, e, f):
                store(into, to, load(into, to, lanes, zero) + sums[0])
                store(into, to + lanes, load(into, to + lanes, lanes, zero) + sums[1])
                to += runs


@compiled
def stacked_pass(
    x: Array, y: Array, weights: Array, gradients: Array, share: float, logistic: bool
) -> Array:
    """For each row of weights, add to its row of gradients, and return the losses."""
    (runs, width), flat, pair = weights.shape, x.reshape(-1), 2 * lanes_of(weights)
    padded = -(-runs // pair) * pair
    columns = np.zeros((width, padded), x.dtype)
    partial = np.zeros((width + LINES, padded), x.dtype)
    for run in range(runs):
        for j in range(width):
            columns[j, run] = weights[run, j]
    slopes = np.empty((TILE, padded), x.dtype)
    totals, losses, products, summed = np.zeros(runs), np.zeros(padded), np.ones(padded), 0
    for first in range(0, len(y), TILE):
        count = min(TILE, len(y) - first)
        slopes[:] = 0
        _add_product(flat, first * width, count, width, width, 1, columns, slopes)
        _to_slopes(slopes, y[first : first + count], losses, products, logistic)
        _add_product(flat, first * width, width, 1, count, width, slopes, partial)
        summed += count
        if summed >= CHUNK or first + count == len(y):
            for run in range(runs):
                totals[run] += losses[run] + math.log(products[run])
                for j in range(width):
                    gradients[run, j] += share * partial[j, run]
            partial[:], losses[:], products[:], summed = 0, 0, 1, 0
    return totals * share


@compiled
def _to_slopes(scores: Array, y: Array, losses: Array, products: Array, logistic: bool) -> None:
    """In place. A run's loss is its `losses` plus the logarithm of its `products`."""
    for i in range(len(y)):
        row, target = scores[i], np.float64(y[i])
        if logistic:
            for run in range(len(row)):
                slope, loss, factor = logistic_terms(np.float64(row[run]), target)
                row[run] = slope
                losses[run] += loss
                products[run] *= factor
        else:
            for run in range(len(row)):
                error = np.float64(row[run] - target)
                row[run] = 2 * error
                losses[run] += error * error
