"""A linear model's stochastic steps, compiled. Unsigned indices spare a test of sign."""

from typing import Any

import numpy as np

from optsweep_core.kernels.compiler import compiled
from optsweep_core.kernels.row_losses import lone_slope
from optsweep_core.kernels.simd import prefetch
from optsweep_core.linalg.arrays import Array

CACHE_LINE = 64
# When rows come in random order, the start of each is requested about this many bytes early.
AHEAD, REQUESTED = 4096, 256


@compiled
def row_steps(
    x: Array,
    y: Array,
    logistic: bool,
    penalty: Array,
    tabled: bool,
    anchored: bool,
    unbiased: bool,
    rates: Array,
    size: int,
    chosen: Array,
    weights: Array,
    memory: Array,
    mean: Array,
) -> None:
    """Step for each `size` chosen rows, along their slopes less remembered ones, plus `mean`.

    A linear model's row gradient is a slope times the row. So `memory` is a slope a row if it is
    `tabled`, and the point at which slopes are taken if it is `anchored`. `optimizers/row_steps.py`
    explains these. The penalty's gradient is exact, and never remembered. `rates` has a rate for
    each batch, or one for them all.
    """
    number, index, (stride, item) = weights.dtype.type, np.uint64, x.strides
    width, last = index(len(weights)), len(chosen) - 1
    slopes, pushes = np.empty(size, weights.dtype), np.empty(size, weights.dtype)
    lead, share, per_row = 2 + min(AHEAD // stride, 15), 1 / len(y), 1 / size
    lines = (min(stride, REQUESTED) + 2 * CACHE_LINE - 1 - item) // CACHE_LINE
    score, line_length = number(0), CACHE_LINE // x.itemsize
    for batch, first in enumerate(range(0, len(chosen), size)):
        lr = rates[index(min(batch, len(rates) - 1))]
        rate, spread = lr * per_row, lr * share
        count = min(size, len(chosen) - first)
        for k in range(index(count)):
            ahead: Any = first + np.int64(k) + lead
            soon = chosen[index(min(ahead, last))]
            for line in range(lines):
                prefetch(x, soon * len(weights) + line * line_length)
            prefetch(y, soon)
            i, old = index(chosen[index(first) + k]), 0.0
            if k or not first:
                score = number(0)
                for j in range(width):
                    score += x[i, j] * weights[j]
            if tabled:
                prefetch(memory, soon)
                old = np.float64(memory[i])
            elif anchored:
                at_anchor = number(0)
                for j in range(width):
                    at_anchor += x[i, j] * memory[j]
                old = lone_slope(np.float64(at_anchor), np.float64(y[i]), logistic)
            slope = lone_slope(np.float64(score), np.float64(y[i]), logistic)
            slopes[k], pushes[k] = slope, (slope - old) * rate
        following = index(chosen[index(min(first + count, last))])
        for k in range(index(count)):
            i, change, score = index(chosen[index(first) + k]), number(0), number(0)
            push = pushes[k]
            if tabled:
                fresh, memory[i] = slopes[k] - memory[i], slopes[k]
                change = number(fresh * share)
                push = push if unbiased else number(fresh * spread)
            # The batch's first row carries the part of the step that belongs to no row.
            common = number(rate * count if k == 0 else 0)
            # The next batch's first row is scored on the way, by sums that do not wait for `push`.
            overlap = number(0)
            for j in range(width):
                value, average, weight, coming = x[i, j], mean[j], weights[j], x[following, j]
                weight -= common * (average + penalty[j] * weight)
                weights[j], mean[j] = weight - push * value, average + change * value
                score += weight * coming
                overlap += value * coming
            score -= push * overlap
