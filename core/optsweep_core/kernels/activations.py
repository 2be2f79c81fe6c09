"""A network's activations on the host, compiled. numpy's tanh alone would take most of a pass."""

import itertools
from typing import Any

import numpy as np

from optsweep_core.kernels.compiler import compiled, formula
from optsweep_core.linalg.arrays import Array


def _lambert(terms: int) -> Array:
    """Lambert's tanh x = x/(1 + x²/(3 + x²/(5 + …))), multiplied out as x·P(x²)/Q(x²).

    The coefficients are all positive, so nothing cancels, and a ratio of polynomials runs in
    vector lanes. This gives those of P and of Q, highest power first.
    """
    above, below = [0], [1]
    for odd in range(4 * terms + 1, 0, -2):
        pairs = itertools.zip_longest(below, [0, *above], fillvalue=0)
        above, below = below, [odd * one + other for one, other in pairs]
    return np.array([[c / below[0] for c in part[terms::-1]] for part in (above, below)])


# Where tanh rounds to 1, and as many terms as are needed up to there.
SINGLE_LIMIT, SINGLE = 9.1, _lambert(7).astype(np.float32)
DOUBLE_LIMIT, DOUBLE = 19.1, _lambert(14)


@formula
def _tanh(x: Any, one: Any, limit: Any, coefficients: Array) -> Any:
    square, above, below = x * x, coefficients[0, 0], coefficients[1, 0]
    for k in range(1, coefficients.shape[1]):
        above, below = above * square + coefficients[0, k], below * square + coefficients[1, k]
    return one if x > limit else -one if x < -limit else x * above / below


@compiled
def activate(units: Array, bias: Array, tanh: bool) -> None:
    """Add the bias to each row, and apply tanh or ReLU, in place."""
    for i in range(len(units)):
        for j in range(len(bias)):
            units[i, j] += bias[j]
    flat, number = units.reshape(-1), units.dtype.type
    zero, one = number(0), number(1)
    if not tanh:
        for i in range(len(flat)):
            flat[i] = zero if flat[i] < zero else flat[i]
    elif isinstance(one, np.float32):
        for i in range(len(flat)):
            flat[i] = _tanh(flat[i], one, number(SINGLE_LIMIT), SINGLE)
    else:
        for i in range(len(flat)):
            flat[i] = _tanh(flat[i], one, number(DOUBLE_LIMIT), DOUBLE)


@compiled
def through_activation(slopes: Array, units: Array, tanh: bool) -> None:
    """Turn slopes at the activated units into slopes at their inputs, in place."""
    flat, values = slopes.reshape(-1), units.reshape(-1)
    zero, one = units.dtype.type(0), units.dtype.type(1)
    for i in range(len(flat)):
        flat[i] *= one - values[i] * values[i] if tanh else one if values[i] > zero else zero
