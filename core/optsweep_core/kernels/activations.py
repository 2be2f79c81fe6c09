"""A network's activations on the host. Plain loops, which spare NumPy's temporary arrays."""

import numpy as np

from optsweep_core.kernels.compiler import compiled
from optsweep_core.linalg.arrays import Array


def activate(units: Array, bias: Array, tanh: bool) -> None:
    """Add the bias to each row, and apply tanh or ReLU, in place."""
    _add_bias(units, bias, not tanh)
    if tanh:
        np.tanh(units, out=units)


@compiled
def _add_bias(units: Array, bias: Array, relu: bool) -> None:
    for i in range(len(units)):
        for j in range(len(bias)):
            units[i, j] += bias[j]
    if relu:
        flat, zero = units.reshape(-1), units.dtype.type(0)
        for i in range(len(flat)):
            flat[i] = zero if flat[i] < zero else flat[i]


@compiled
def through_activation(slopes: Array, units: Array, tanh: bool) -> None:
    """Turn slopes at the activated units into slopes at their inputs, in place."""
    flat, values = slopes.reshape(-1), units.reshape(-1)
    zero, one = units.dtype.type(0), units.dtype.type(1)
    for i in range(len(flat)):
        flat[i] *= one - values[i] * values[i] if tanh else one if values[i] > zero else zero
