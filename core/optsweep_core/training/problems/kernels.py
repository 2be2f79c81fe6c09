"""The compiled loops over rows. Indices are unsigned where that spares a test of sign."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from optsweep_core.data.arrays import Array
from optsweep_core.training.compiled import compiled, formula

# Rows summed apart before they join the total, so that rounding does not grow with n.
# The product of four times this many numbers up to 2 must be finite.
CHUNK = 128
# The bytes of each quarter of the rows that are scored before they join the gradient.
TILE_BYTES, TILE_ROWS = 2048, 32
CACHE_LINE = 64
# When rows come in random order, the start of each is requested about this many bytes early.
AHEAD, REQUESTED = 4096, 256
SGD, SAG, SAGA, SVRG = range(4)

# Adding this rounds a double to a whole number, and leaves that number in its low bits.
ROUNDER = 1.5 * 2**52
LOG_2_HIGH, LOG_2_LOW = 0.693145751953125, 1.4286068203094173e-06
TAYLOR = tuple(1 / math.factorial(k) for k in range(13, 1, -1))
SMALL_ODDS = 1e-4


@formula
def _exp(x: float) -> float:
    """For x ≤ 0. Unlike libm's exp, this runs in vector lanes."""
    x = -708.0 if x < -708.0 else x
    rounded = x * (1 / math.log(2)) + ROUNDER
    power = rounded - ROUNDER
    rest = x - power * LOG_2_HIGH - power * LOG_2_LOW
    # Taylor's series to the 13th power, in three chains that do not wait for each other.
    cube, first, second, third = rest * rest * rest, 0.0, 0.0, 0.0
    for k in range(0, 12, 3):
        third = third * cube + TAYLOR[k]
        second = second * cube + TAYLOR[k + 1]
        first = first * cube + TAYLOR[k + 2]
    series = rest + rest * rest * (first + rest * (second + rest * third))
    bits = (np.float64(rounded).view(np.int64) + 1023) << 52
    return np.int64(bits).view(np.float64) * (1 + series)


@formula
def _logistic(score: float, target: float) -> tuple[float, float, float]:
    """A row's slope, and its loss as a + log(b), so that one logarithm serves many rows."""
    sign = 2 * target - 1
    margin = sign * score
    odds = _exp(-abs(margin))
    slope = -sign * (odds if margin > 0 else 1.0) / (1 + odds)
    hinge = 0.0 if margin > 0 else -margin
    small = odds < SMALL_ODDS
    tail = odds * (1 - odds * (1 / 2 - odds * (1 / 3 - odds / 4)))
    return slope, hinge + (tail if small else 0.0), 1.0 if small else 1 + odds


@formula
def _slope(score: float, target: float, logistic: bool) -> float:
    """For one row at a time, where libm's exp is the quicker."""
    sign = 2 * target - 1
    return -sign / (1 + math.exp(sign * score)) if logistic else 2 * (score - target)


@compiled
def full_pass(
    x: Array, y: Array, weights: Array, gradient: Array, share: float, logistic: bool
) -> float:
    """Add to `gradient` and return the loss, reading each row from memory once.

    The four quarters of the rows are walked side by side, which keeps four streams of memory
    busy. One tile of rows is scored while the tile before, still in cache, joins the gradient.
    """
    number, index, n = weights.dtype.type, np.uint64, len(y)
    width, quarter = index(len(weights)), (n + 3) // 4
    tile = max(1, min(TILE_BYTES // x.strides[0], TILE_ROWS, quarter // 8))
    partial, slopes = np.zeros(len(weights), weights.dtype), np.zeros((4, TILE_ROWS), weights.dtype)
    # A quarter that would run past the end overlaps the one before, and skips the shared rows.
    spare = n - quarter
    o1, o2, o3 = index(min(quarter, spare)), index(min(2 * quarter, spare)), index(spare)
    total, loss, product, summed = 0.0, 0.0, 1.0, 0
    for first in range(0, quarter + tile, tile):
        for k in range(tile):
            # A row beyond either end is replaced by one that exists, and given a slope of zero.
            a = index(min(first + k, quarter - 1))
            b = index(min(max(first + k - tile, 0), quarter - 1))
            r0, r1, r2, r3 = slopes[0, k], slopes[1, k], slopes[2, k], slopes[3, k]
            s0 = s1 = s2 = s3 = number(0)
            for j in range(width):
                s0 += x[a, j] * weights[j]
                s1 += x[a + o1, j] * weights[j]
                s2 += x[a + o2, j] * weights[j]
                s3 += x[a + o3, j] * weights[j]
                pair = r0 * x[b, j] + r1 * x[b + o1, j]
                partial[j] += pair + r2 * x[b + o2, j] + r3 * x[b + o3, j]
            slopes[0, k], slopes[1, k], slopes[2, k], slopes[3, k] = s0, s1, s2, s3
        for part in range(4):
            row = min(part * quarter, spare) + first
            count = max(0, min(tile, quarter - first))
            shared = min(count, max(0, part * quarter - row))
            if logistic:
                for i in range(index(shared), index(count)):
                    terms = _logistic(np.float64(slopes[part, i]), np.float64(y[index(row) + i]))
                    slopes[part, i] = terms[0]
                    loss += terms[1]
                    product *= terms[2]
            else:
                for i in range(index(shared), index(count)):
                    error = np.float64(slopes[part, i] - y[index(row) + i])
                    slopes[part, i] = 2 * error
                    loss += error * error
            if shared or count < tile:
                for k in range(tile):
                    slopes[part, k] = slopes[part, k] if shared <= k < count else 0
        summed += tile
        if summed >= CHUNK or first >= quarter:
            for j in range(width):
                gradient[j] += share * partial[j]
                partial[j] = 0
            total, loss, product, summed = total + loss + math.log(product), 0.0, 1.0, 0
    return total * share


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, flag = builder.inttoptr(arguments[0], cgutils.voidptr_t), cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
        builder.call(hint, [pointer, flag(0), flag(3), flag(1)])  # read, keep close, data
        return context.get_dummy_value()

    return types.void(types.int64), generate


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
    score = number(0)
    for first in range(0, len(chosen), size):
        count = min(size, len(chosen) - first)
        for k in range(index(count)):
            ahead: Any = first + np.int64(k) + lead
            soon = chosen[index(min(ahead, last))]
            for line in range(lines):
                _prefetch(np.int64(x.ctypes.data) + soon * stride + line * CACHE_LINE)
            _prefetch(np.int64(y.ctypes.data) + soon * item)
            i, old = index(chosen[index(first) + k]), 0.0
            if k or not first:
                score = number(0)
                for j in range(width):
                    score += x[i, j] * weights[j]
            if tabled:
                _prefetch(np.int64(memory.ctypes.data) + soon * item)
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
            if tabled:
                change = number((slopes[k] - memory[i]) * share)
                memory[i] = slopes[k]
            push = number(lr * change) if method == SAG else pushes[k]
            # The batch's first row carries the part of the step that belongs to no row.
            common = number(rate * count if k == 0 else 0)
            # The next batch's first row is scored on the way, so reading it overlaps this work.
            for j in range(width):
                value, average, weight = x[i, j], mean[j], weights[j]
                weight -= push * value + common * (average + penalty[j] * weight)
                weights[j], mean[j] = weight, average + change * value
                score += weight * x[following, j]


@compiled
def band_pass(diagonal: Array, above: Array, centre: Array, point: Array, gradient: Array) -> float:
    """Set `gradient` to that of ‖B(point − centre)‖², and return that, for a bidiagonal B."""
    last = len(diagonal) - 1
    image = np.empty(last + 1, np.float64)
    total = 0.0
    for i in range(last):
        image[i] = diagonal[i] * (point[i] - centre[i]) + above[i] * (point[i + 1] - centre[i + 1])
        total += image[i] * image[i]
    image[last] = diagonal[last] * (point[last] - centre[last])
    gradient[0] = 2 * diagonal[0] * image[0]
    for i in range(last):
        gradient[i + 1] = 2 * (diagonal[i + 1] * image[i + 1] + above[i] * image[i])
    return float(total + image[last] * image[last])
