"""A linear model's stochastic steps, compiled. Unsigned indices spare a test of sign."""

import math
from typing import Any

import numpy as np

from optsweep_core.data.arrays import Array
from optsweep_core.training.compiled import compiled, formula
from optsweep_core.training.simd import prefetch

CACHE_LINE = 64
# When rows come in random order, the start of each is requested about this many bytes early.
AHEAD, REQUESTED = 4096, 256
SGD, SAG, SAGA, SVRG = range(4)


@formula
def _slope(score: float, target: float, logistic: bool) -> float:
    """For one row at a time, where libm's exp is the quicker."""
    sign = 2 * target - 1
    return -sign / (1 + math.exp(sign * score)) if logistic else 2 * (score - target)


@compiled
def row_steps(
    x: Array,
    y: Array,
    logistic: bool,
    penalty: Array,
    method: int,
    lr: float,
    size: int,
    chosen: Array,
    weights: Array,
    memory: Array,
    mean: Array,
) -> None:
    """Step for each `size` chosen rows, along their slopes less remembered ones, plus `mean`.

    A linear model's row gradient is a slope times the row. So `memory` is a slope a row for SAG
    and SAGA, and the anchor for SVRG. The penalty's gradient is exact, and never remembered.
    """
    number, index, (stride, item) = weights.dtype.type, np.uint64, x.strides
    width, last, tabled = index(len(weights)), len(chosen) - 1, method in (SAG, SAGA)
    slopes, pushes = np.empty(size, weights.dtype), np.empty(size, weights.dtype)
    lead, rate, share = 2 + min(AHEAD // stride, 15), lr / size, 1 / len(y)
    lines = (min(stride, REQUESTED) + 2 * CACHE_LINE - 1 - item) // CACHE_LINE
    score, spread, line_length = number(0), lr * share, CACHE_LINE // x.itemsize
    for first in range(0, len(chosen), size):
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
            elif method == SVRG:
                anchored = number(0)
                for j in range(width):
                    anchored += x[i, j] * memory[j]
                old = _slope(np.float64(anchored), np.float64(y[i]), logistic)
            slope = _slope(np.float64(score), np.float64(y[i]), logistic)
            slopes[k], pushes[k] = slope, (slope - old) * rate
        following = index(chosen[index(min(first + count, last))])
        for k in range(index(count)):
            i, change, score = index(chosen[index(first) + k]), number(0), number(0)
            push = pushes[k]
            if tabled:
                fresh, memory[i] = slopes[k] - memory[i], slopes[k]
                change = number(fresh * share)
                push = number(fresh * spread) if method == SAG else push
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
