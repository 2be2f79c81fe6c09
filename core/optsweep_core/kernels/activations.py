"""A network's activations on the host. Plain loops, which spare NumPy's temporary arrays."""

import math
from typing import Any

import numpy as np

from optsweep_core.kernels.compiler import compiled, formula
from optsweep_core.kernels.row_losses import LOG_2_HIGH, LOG_2_LOW, split_exp
from optsweep_core.linalg.arrays import Array

# As in `split_exp`, for float32, where seven terms are enough.
ROUNDER = np.float32(1.5 * 2**23)
TAYLOR = tuple(np.float32(1 / math.factorial(k)) for k in range(7, 1, -1))


@formula
def _tanh(x: float) -> float:
    """From exp(−2|x|) − 1, which keeps its digits near zero. It runs in vector lanes."""
    power, series = split_exp(-2 * abs(x))
    less_one = power * series + (power - 1)
    return math.copysign(less_one / (less_one + 2), x)


@formula
def _short_tanh(x: Any) -> Any:
    """The same in float32, which fits twice as many lanes."""
    single = np.float32
    exponent = single(-2) * abs(x)
    exponent = single(-80) if exponent < single(-80) else exponent
    rounded = exponent * single(1 / math.log(2)) + ROUNDER
    whole = rounded - ROUNDER
    rest = exponent - whole * single(LOG_2_HIGH) - whole * single(LOG_2_LOW)
    series = TAYLOR[0]
    for k in range(1, 6):
        series = series * rest + TAYLOR[k]
    power = np.int32((single(rounded).view(np.int32) + 127) << 23).view(single)
    less_one = power * (rest + rest * rest * series) + (power - single(1))
    return math.copysign(less_one / (less_one + single(2)), x)


@compiled
def activate(units: Array, bias: Array, tanh: bool) -> None:
    """Add the bias to each row, and apply tanh or ReLU, in place."""
    for i in range(len(units)):
        for j in range(len(bias)):
            units[i, j] += bias[j]
    flat, zero = units.reshape(-1), units.dtype.type(0)
    if not tanh:
        for i in range(len(flat)):
            flat[i] = zero if flat[i] < zero else flat[i]
    elif units.itemsize == 4:
        for i in range(len(flat)):
            flat[i] = _short_tanh(np.float32(flat[i]))
    else:
        for i in range(len(flat)):
            flat[i] = _tanh(np.float64(flat[i]))


@compiled
def through_activation(slopes: Array, units: Array, tanh: bool) -> None:
    """Turn slopes at the activated units into slopes at their inputs, in place."""
    flat, values = slopes.reshape(-1), units.reshape(-1)
    zero, one = units.dtype.type(0), units.dtype.type(1)
    for i in range(len(flat)):
        flat[i] *= one - values[i] * values[i] if tanh else one if values[i] > zero else zero
