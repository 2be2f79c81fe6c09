"""The compiled loops over the rows of a linear model."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from optsweep_core.data.arrays import Array
from optsweep_core.training.compiled import compiled

# Rows summed apart before they join the total, so that rounding does not grow with n.
# The product of this many numbers up to 2 must be finite.
CHUNK = 512
CACHE_LINE = 64
# How many bytes of rows are requested ahead of their use, when rows come in random order.
AHEAD = 2048
SGD, SAG, SAGA, SVRG = range(4)


@compiled
def _row_terms(score: float, target: float, logistic: bool) -> tuple[float, float, float]:
    """A row's slope, and its loss as a + log(1 + b), so that one logarithm serves many rows."""
    if not logistic:
        error = score - target
        return 2 * error, error * error, 0.0
    sign = 2 * target - 1
    margin = sign * score
    odds = math.exp(-abs(margin))
    return -sign * (odds if margin > 0 else 1.0) / (1 + odds), (abs(margin) - margin) / 2, odds


@compiled
def full_pass(
    x: Array, y: Array, weights: Array, gradient: Array, share: float, logistic: bool
) -> float:
    """Add to `gradient` and return the loss, reading each row from memory once."""
    number, width = weights.dtype.type, len(weights)
    partial = np.empty(width, weights.dtype)
    total = 0.0
    for first in range(0, len(y), CHUNK):
        last = min(first + CHUNK, len(y)) - 1
        for j in range(width):
            partial[j] = 0
        # Four rows are scored while the four before them, still in cache, join the gradient.
        p0 = p1 = p2 = p3 = first
        r0 = r1 = r2 = r3 = number(0)
        loss = odds = 0.0
        for i0 in range(first, last + 1, 4):
            i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
            s0 = s1 = s2 = s3 = number(0)
            for j in range(width):
                s0 += x[i0, j] * weights[j]
                s1 += x[i1, j] * weights[j]
                s2 += x[i2, j] * weights[j]
                s3 += x[i3, j] * weights[j]
                partial[j] += r0 * x[p0, j] + r1 * x[p1, j] + r2 * x[p2, j] + r3 * x[p3, j]
            none = (0.0, 0.0, 0.0)
            t0 = _row_terms(float(s0), float(y[i0]), logistic)
            t1 = _row_terms(float(s1), float(y[i1]), logistic) if i1 > i0 else none
            t2 = _row_terms(float(s2), float(y[i2]), logistic) if i2 > i1 else none
            t3 = _row_terms(float(s3), float(y[i3]), logistic) if i3 > i2 else none
            p0, p1, p2, p3 = i0, i1, i2, i3
            r0, r1, r2, r3 = number(t0[0]), number(t1[0]), number(t2[0]), number(t3[0])
            loss += t0[1] + t1[1] + t2[1] + t3[1]
            if logistic:
                for more in (t0[2], t1[2], t2[2], t3[2]):
                    odds += more + odds * more
        for j in range(width):
            rest = r0 * x[p0, j] + r1 * x[p1, j] + r2 * x[p2, j] + r3 * x[p3, j]
            gradient[j] += share * (partial[j] + rest)
        total += loss + math.log1p(odds)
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
    """Take a step for each `size` chosen rows, along their slopes less remembered ones, plus `mean`.

    A linear model's row gradient is a slope times the row. So `memory` is a slope a row for SAG
    and SAGA, and the anchor for SVRG. The penalty's gradient is exact, and never remembered.
    """
    number, (n, width) = weights.dtype.type, x.shape
    tabled = method in (SAG, SAGA)
    slopes, pushes = np.empty(size, np.float64), np.empty(size, np.float64)
    stride, item = x.strides
    lead = 1 + min(AHEAD // stride, 15)
    for first in range(0, len(chosen), size):
        count = min(size, len(chosen) - first)
        for k in range(count):
            soon = chosen[min(first + k + lead, len(chosen) - 1)]
            for offset in range(0, min(stride, AHEAD) + CACHE_LINE - item, CACHE_LINE):
                _prefetch(np.int64(x.ctypes.data) + soon * stride + offset)
            _prefetch(np.int64(y.ctypes.data) + soon * item)
            i, score, old = chosen[first + k], number(0), 0.0
            for j in range(width):
                score += x[i, j] * weights[j]
            if tabled:
                _prefetch(np.int64(memory.ctypes.data) + soon * item)
                old = float(memory[i])
            elif method == SVRG:
                anchored = number(0)
                for j in range(width):
                    anchored += x[i, j] * memory[j]
                old = _row_terms(float(anchored), float(y[i]), logistic)[0]
            slopes[k] = _row_terms(float(score), float(y[i]), logistic)[0]
            pushes[k] = (slopes[k] - old) * (lr / size)
        for k in range(count):
            i, change = chosen[first + k], number(0)
            if tabled:
                change = number((number(slopes[k]) - memory[i]) / n)
                memory[i] = slopes[k]
            push = number(lr * change if method == SAG else pushes[k])
            # The batch's first row carries the part of the step that belongs to no row.
            common = number(lr * count / size if k == 0 else 0)
            for j in range(width):
                value, average, weight = x[i, j], mean[j], weights[j]
                weights[j] = weight - (push * value + common * (average + penalty[j] * weight))
                mean[j] = average + change * value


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
