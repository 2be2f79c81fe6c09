"""The stochastic steps of `epochs`, at the cost of each row's entries, for any number of classes.

Every update moves all weights by the same rule: w ← (1 − c·l2)·w − c·mean. A feature's `mean` only
changes when a row has that feature. So the weights are kept as `scale` times a stored value, and a
feature catches up on all the updates that it missed when a row next has it. `drift` is the sum of
c/scale so far, and `caught_up` holds the drift at which each feature last did so.

It also serves dense rows with several classes, for which `columns` is empty.
"""

import math
from typing import Any

import numpy as np

from optsweep_core.kernels.compiler import compiled, formula
from optsweep_core.kernels.row_losses import lone_slope
from optsweep_core.kernels.simd import lanes_of, load, prefetch, repeat, store_first
from optsweep_core.kernels.sparse_products import fetch_numbers
from optsweep_core.linalg.arrays import Array

# Outside these bounds on the scale, stored values could overflow in float32.
SMALLEST_SCALE, LARGEST_SCALE = 1e-20, 1e20


@formula
def _to_slopes(scores: Array, at: Any, target: float, logistic: bool, outputs: Any) -> None:
    """Turn one row's scores into its slopes, in place."""
    if outputs == 1:
        scores[at] = lone_slope(np.float64(scores[at]), target, logistic)
        return
    largest, total = scores[at], 0.0
    for k in range(outputs):
        largest = max(largest, scores[at + k])
    for k in range(outputs):
        scores[at + k] = math.exp(scores[at + k] - largest)
        total += scores[at + k]
    for k in range(outputs):
        scores[at + k] /= total
    scores[at + np.uint64(target)] -= 1


@formula
def _entries(rows: Any, i: Any) -> Any:
    """Where a row's entries begin and end. The intercept's is its last, and is treated apart."""
    starts, intercept = rows[2], rows[3]
    return np.uint64(starts[i]), np.uint64(starts[i + np.uint64(1)] - intercept)


@formula
def _feature(rows: Any, entry: Any, begin: Any) -> Any:
    columns = rows[1]
    return np.uint64(columns[entry]) if len(columns) else entry - begin


@formula
def _fetch_rows(rows: Any, sooner: int, later: int, memory: Array, outputs: Any) -> None:
    """Ask early for one row's entries, and for where those of a later one are."""
    values, columns, starts, _, y = rows[:5]
    prefetch(starts, later)
    prefetch(y, sooner)
    prefetch(memory, sooner * np.intp(outputs))
    for entry in range(starts[sooner], starts[sooner + 1], 8):
        prefetch(values, entry)
        prefetch(columns, entry)


@formula
def _fetch_features(
    rows: Any, i: Any, weights: Array, mean: Array, caught_up: Array, outputs: Any
) -> None:
    """Ask early for the numbers of a sparse row's features, which lie anywhere in memory."""
    begin, end = _entries(rows, i)
    for entry in range(begin, end):
        j = _feature(rows, entry, begin)
        prefetch(caught_up, j)
        fetch_numbers(weights, j * outputs, outputs)
        fetch_numbers(mean, j * outputs, outputs)


@formula
def _scores(
    rows: Any, i: Any, weights: Array, mean: Array, caught_up: Array, drift: float, out: Any
) -> None:
    """The row times the weights, as they would be if they had caught up.

    The compiler would take a few classes one at a time, so those are put in registers here.
    """
    (scores, at, outputs), values, number = out, rows[0], weights.dtype.type
    begin, end = _entries(rows, i)
    if outputs == 1:
        total = 0.0
        for entry in range(begin, end):
            j = _feature(rows, entry, begin)
            total += values[entry] * (weights[j] + (caught_up[j] - drift) * mean[j])
        scores[at] = total
        return
    for k in range(np.uint64(0), outputs, np.uint64(lanes_of(weights))):
        totals, left = repeat(number(0)), outputs - k
        for entry in range(begin, end):
            j = _feature(rows, entry, begin)
            missed, place = repeat(number(caught_up[j] - drift)), j * outputs + k
            now = load(weights, place, left, missed) + missed * load(mean, place, left, missed)
            totals = totals + repeat(values[entry]) * now
        store_first(scores, at + k, left, totals)


@formula
def _move(
    rows: Any, i: Any, weights: Array, mean: Array, caught_up: Array, drift: float, moves: Any
) -> None:
    """Let the row's features catch up, and add the row's multiples to the weights and the mean."""
    (pushes, changes, outputs), values, number = moves, rows[0], weights.dtype.type
    begin, end = _entries(rows, i)
    for entry in range(begin, end):
        j = _feature(rows, entry, begin)
        missed, caught_up[j] = number(caught_up[j] - drift), drift
        if outputs == 1:
            weights[j] += missed * mean[j] + pushes[0] * values[entry]
            mean[j] += changes[0] * values[entry]
            continue
        value = repeat(values[entry])
        for k in range(np.uint64(0), outputs, np.uint64(lanes_of(weights))):
            place, left = j * outputs + k, outputs - k
            average, now = load(mean, place, left, value), load(weights, place, left, value)
            now = now + repeat(missed) * average + load(pushes, k, left, value) * value
            store_first(weights, place, left, now)
            store_first(mean, place, left, average + load(changes, k, left, value) * value)


@formula
def _settle(
    weights: Array, mean: Array, caught_up: Array, scale: float, drift: float, outputs: Any
) -> None:
    """Bring every penalized weight up to date, and to a scale of 1."""
    for j in range(np.uint64(len(caught_up))):
        missed, caught_up[j] = drift - caught_up[j], 0.0
        for k in range(j * outputs, j * outputs + outputs):
            weights[k] = scale * (weights[k] - missed * mean[k])


@formula
def _steps(
    rows: Any, method: Any, chosen: Array, weights: Array, memory: Array, mean: Array, outputs: Any
) -> None:
    _, columns, _, intercept, y, logistic, l2 = rows
    tabled, anchored, unbiased, rates, size = method
    number, index = weights.dtype.type, np.uint64
    features = index(len(weights)) // outputs - index(intercept)
    bias, share = features * outputs, 1 / len(y)
    caught_up, scale, drift = np.zeros(features), 1.0, 0.0
    never = np.zeros(features if anchored else index(0))  # An anchor has nothing to catch up on.
    slopes, olds = np.empty(size * outputs, number), np.zeros(size * outputs, number)
    pushes, changes = np.empty(outputs, number), np.zeros(outputs, number)
    for batch, first in enumerate(range(0, len(chosen), size)):
        count, lr = min(size, len(chosen) - first), rates[min(batch, len(rates) - 1)]
        for b in range(index(count)):
            i, at = index(chosen[index(first) + b]), b * outputs
            now = first + np.intp(b)
            if len(columns) and now + 3 < len(chosen):
                _fetch_rows(rows, chosen[now + 2], chosen[now + 3], memory, outputs)
                _fetch_features(rows, index(chosen[now + 1]), weights, mean, caught_up, outputs)
            _scores(rows, i, weights, mean, caught_up, drift, (slopes, at, outputs))
            if anchored:
                _scores(rows, i, memory, mean, never, 0.0, (olds, at, outputs))
            for k in range(outputs):
                slopes[at + k] = scale * slopes[at + k] + (weights[bias + k] if intercept else 0)
                if tabled:
                    olds[at + k] = memory[i * outputs + k]
                elif anchored and intercept:
                    olds[at + k] += memory[bias + k]
            _to_slopes(slopes, at, np.float64(y[i]), logistic, outputs)
            if anchored:
                _to_slopes(olds, at, np.float64(y[i]), logistic, outputs)

        common = lr * count / size
        shrink = 1 - common * l2
        if SMALLEST_SCALE < abs(scale * shrink) < LARGEST_SCALE:
            scale *= shrink
            drift += common / scale
        else:
            _settle(weights, mean, caught_up, scale * shrink, drift, outputs)
            scale, drift = 1.0, common
        for k in range(outputs * index(intercept)):
            weights[bias + k] -= common * mean[bias + k]

        for b in range(index(count)):
            i, at = index(chosen[index(first) + b]), b * outputs
            for k in range(outputs):
                push = (slopes[at + k] - olds[at + k]) * (lr / size)
                if tabled:
                    changes[k] = (slopes[at + k] - memory[i * outputs + k]) * share
                    memory[i * outputs + k] = slopes[at + k]
                    push = push if unbiased else changes[k] * lr
                pushes[k] = -push / scale
                if intercept:
                    weights[bias + k] -= push
                    mean[bias + k] += changes[k]
            _move(rows, i, weights, mean, caught_up, drift, (pushes, changes, outputs))
    _settle(weights, mean, caught_up, scale, drift, outputs)


@compiled
def lazy_steps(
    values: Array,
    columns: Array,
    starts: Array,
    y: Array,
    logistic: bool,
    l2: float,
    intercept: bool,
    outputs: int,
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
    """The arguments are those of `epochs.row_steps`, with the rows as scipy's three arrays.

    The weights are a row of `outputs` numbers for each column. With several, the loss is softmax's.
    """
    rows = values, columns, starts, intercept, y, logistic, l2
    method = tabled, anchored, unbiased, rates, size
    if outputs == 1:  # A constant lets the compiler drop the loops over the outputs.
        _steps(rows, method, chosen, weights, memory, mean, np.uint64(1))
    else:
        _steps(rows, method, chosen, weights, memory, mean, np.uint64(outputs))
