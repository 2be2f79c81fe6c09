"""The loss and gradient of small networks, for which Python would cost more than the arithmetic.

`problems.network` has the same passes for a GPU and for large layers, and the weights' layout.
"""

import math

import numpy as np

from optsweep_core.kernels.activations import activate, through_activation
from optsweep_core.kernels.compiler import compiled
from optsweep_core.linalg.arrays import Array

# The hidden units that are held at once, so that they stay in the nearest caches.
BLOCK_UNITS = 2**13


@compiled
def _squared_errors(
    units: Array, layer: Array, y: Array, share: float, sums: Array, slopes: Array
) -> float:
    """For one output. It adds the layer's gradient to `sums`, and sets the units' `slopes`."""
    width, number, loss = units.shape[1], units.dtype.type, 0.0
    errors = np.empty(len(y), units.dtype)
    for i in range(len(y)):
        output = number(0)
        for j in range(width):
            output += units[i, j] * layer[j]
        errors[i] = output
    for i in range(len(y)):
        error = errors[i] + layer[width] - y[i]
        loss += np.float64(error) ** 2
        slope = number(error * number(2 * share))
        sums[width] += slope
        for j in range(width):
            sums[j] += slope * units[i, j]
        for j in range(width):
            slopes[i, j] = slope * layer[j]
    return loss


@compiled
def _cross_entropies(scores: Array, bias: Array, y: Array, share: float) -> float:
    """It turns the scores into their slopes."""
    loss = 0.0
    for i in range(len(y)):
        row, own, total = scores[i], int(y[i]), 0.0
        row += bias
        row -= row.max()
        loss -= row[own]
        for j in range(len(row)):
            row[j] = math.exp(row[j])
            total += row[j]
        loss += math.log(total)
        for j in range(len(row)):
            row[j] = (row[j] / total - (j == own)) * share
    return loss


@compiled
def _add_layer_gradient(slopes: Array, inputs: Array, sums: Array, scratch: Array) -> None:
    size = slopes.shape[1] * inputs.shape[1]
    np.dot(slopes.T, inputs, scratch[:size].reshape(slopes.shape[1], -1))
    for k in range(size):
        sums[k] += scratch[k]
    bias = sums[size:]
    for i in range(len(slopes)):
        for j in range(slopes.shape[1]):
            bias[j] += slopes[i, j]


@compiled
def network_pass(
    x: Array, y: Array, weights: Array, gradients: Array, sizes: Array, tanh: bool, share: float
) -> Array:
    """For each row of weights, add to its row of gradients, and return the losses.

    `sizes` has each layer's inputs and outputs. All hidden layers have one width.
    """
    depth, width, outputs = len(sizes) - 1, sizes[0, 1], sizes[-1, 1]
    starts = np.zeros(depth + 2, np.int64)
    starts[1:] = np.cumsum((sizes[:, 0] + 1) * sizes[:, 1])
    rows = min(max(BLOCK_UNITS // width, 32), len(y))
    hidden, back = np.empty((depth, rows, width), x.dtype), np.empty((2, rows, width), x.dtype)
    scores, scratch = np.empty((rows, outputs), x.dtype), np.empty(weights.shape[1], x.dtype)
    losses = np.zeros(len(weights))
    for run in range(len(weights)):
        own, sums = weights[run], gradients[run]
        for first in range(0, len(y), rows):
            count = min(rows, len(y) - first)
            given, targets = x[first : first + count], y[first : first + count]
            for layer in range(depth):
                middle, units = starts[layer + 1] - width, hidden[layer][:count]
                matrix = own[starts[layer] : middle].reshape(width, -1)
                np.dot(hidden[layer - 1][:count] if layer else given, matrix.T, units)
                activate(units, own[middle : middle + width], tanh)

            units, slopes, last = hidden[depth - 1][:count], back[depth % 2][:count], starts[depth]
            if outputs == 1:
                losses[run] += _squared_errors(
                    units, own[last:], targets, share, sums[last:], slopes
                )
            else:
                matrix, found = own[last:-outputs].reshape(outputs, width), scores[:count]
                np.dot(units, matrix.T, found)
                losses[run] += _cross_entropies(found, own[-outputs:], targets, share)
                _add_layer_gradient(found, units, sums[last:], scratch)
                np.dot(found, matrix, slopes)

            for layer in range(depth - 1, -1, -1):
                slopes = back[(layer + 1) % 2][:count]
                through_activation(slopes, hidden[layer][:count], tanh)
                inputs = hidden[layer - 1][:count] if layer else given
                _add_layer_gradient(slopes, inputs, sums[starts[layer] :], scratch)
                if layer:
                    matrix = own[starts[layer] : starts[layer + 1] - width].reshape(width, width)
                    np.dot(slopes, matrix, back[layer % 2][:count])
    return losses * share
