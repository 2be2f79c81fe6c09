"""A multilayer perceptron under mean squared error, with its backward pass written out."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from optsweep_core.data.arrays import Array, blocks
from optsweep_core.data.design import Rows
from optsweep_core.data.memory import network_block_rows
from optsweep_core.data.network import layer_sizes
from optsweep_core.domain.factors import Factors
from optsweep_core.training.devices import HOST, Device, Vector, host_torch
from optsweep_core.training.problems.activations import activate, through_activation
from optsweep_core.training.problems.base import Evaluation, RowProblem

Layer = tuple[Vector, Vector]
# From this many multiplications on, a product repays a call to torch.
LARGE_PRODUCT = 2**20


def _single_product(left: Array, right: Array, out: Array | None = None) -> Array:
    """On large float32 matrices, torch's BLAS is up to three times as fast as numpy's."""
    if left.size * right.shape[1] < LARGE_PRODUCT:
        return np.asarray(np.dot(left, right, out))
    torch = host_torch()
    out = np.empty((len(left), right.shape[1]), left.dtype) if out is None else out
    torch.mm(torch.from_numpy(left), torch.from_numpy(right), out=torch.from_numpy(out))
    return out


class Network(RowProblem):
    """The penalty spares the biases."""

    def __init__(self, device: Device, rows: Rows, start: Array, factors: Factors) -> None:
        self._sizes = layer_sizes(factors, rows.x.shape[1])
        self._tanh = factors.activation == "tanh"
        penalty = None
        if factors.l2:
            penalty = np.zeros(len(start))
            for matrix, _ in self._layers(penalty):
                matrix[:] = factors.l2
        super().__init__(device, rows, start, penalty, len(rows.y))
        self._block_rows = network_block_rows(self._sizes[0][1], device.kind)
        self._times: Any = device.xp.matmul
        if device is HOST:
            # numpy's matmul is slow on the last layer's outer product, and its dot is not.
            self._times = _single_product if self._single else np.dot
            if self._single:
                _single_product(*np.zeros((2, 128, 128), start.dtype))  # loads torch, untimed
        self._ones = device.put(np.ones(min(self._block_rows, len(rows.y)), start.dtype))

    def shapes(self) -> list[tuple[int, ...]]:
        return [part.shape for layer in self._layers(self.start) for part in layer]

    def _layers(self, flat: Vector) -> list[Layer]:
        layers, first = [], 0
        for inputs, outputs in self._sizes:
            middle = first + inputs * outputs
            last = middle + outputs
            layers.append((flat[first:middle].reshape(outputs, inputs), flat[middle:last]))
            first = last
        return layers

    def _forward(self, x: Vector, layers: list[Layer]) -> tuple[list[Vector], Vector]:
        """Each layer's input, and the network's output."""
        inputs = [x]
        for matrix, bias in layers[:-1]:
            units = self._times(inputs[-1], matrix.T)
            if self.device is HOST:
                activate(units, bias, self._tanh)
            else:
                units = units.add_(bias).tanh_() if self._tanh else units.add_(bias).relu_()
            inputs.append(units)
        matrix, bias = layers[-1]
        return inputs, inputs[-1] @ matrix[0] + bias

    def _backward(
        self, inputs: list[Vector], layers: list[Layer], slopes: Vector
    ) -> Iterator[tuple[int, Vector]]:
        """From the last layer back, the slopes at its output."""
        slopes = slopes[:, None]
        for index in range(len(layers) - 1, 0, -1):
            yield index, slopes
            units, matrix = inputs[index], layers[index][0]
            if self.device is HOST:
                slopes = self._times(slopes, matrix)
                through_activation(slopes, units, self._tanh)
            else:
                slopes = (slopes @ matrix).mul_(1 - units * units if self._tanh else units > 0)
        yield 0, slopes

    def _mean(self, x: Vector, y: Vector, weights: Vector, share: float) -> Evaluation:
        xp = self.device.xp
        gradient = xp.empty_like(weights)
        layers, sums, loss = self._layers(weights), self._layers(gradient), 0.0
        for part in blocks(len(y), self._block_rows):
            inputs, errors = self._forward(x[part], layers)
            errors -= y[part]
            squares = errors.dot(errors)
            loss += float(squares) if self.device is HOST else squares
            errors *= 2 * share
            ones = self._ones[: len(errors)]
            for index, slopes in self._backward(inputs, layers, errors):
                matrix, bias = sums[index]
                if part.start:
                    matrix += self._times(slopes.T, inputs[index])
                    bias += ones @ slopes
                else:
                    self._times(slopes.T, inputs[index], out=matrix)
                    xp.matmul(slopes.T, ones, out=bias)
        return loss * share, gradient

    def _row_curvatures(self) -> Iterator[Vector]:
        """Each row's Gauss-Newton curvature at the start: twice its output's squared gradient."""
        layers = self._layers(self.device.put(self.start))
        for part in self._blocks():
            inputs, outputs = self._forward(self.x[part], layers)
            yield 2 * sum(
                (slopes * slopes).sum(1) * ((inputs[index] * inputs[index]).sum(1) + 1)
                for index, slopes in self._backward(inputs, layers, self._ones[: len(outputs)])
            )

    def smoothness(self) -> float:
        """The Gauss-Newton trace at the start: above L, which leaves the loss room to sharpen."""
        total = sum(float(part.sum()) for part in self._row_curvatures())
        return total / self.n_samples + self._largest_penalty()

    def row_smoothness(self) -> float:
        return max(float(part.max()) for part in self._row_curvatures()) + self._largest_penalty()
