"""A multilayer perceptron's loss, with its backward pass written out.

Its weights are laid out as torch lays out a stack of `nn.Linear` layers: each layer's matrix of
outputs × inputs, and then its biases. One output means squared error, and more mean cross-entropy.
"""

__lazy_modules__ = ["optsweep_core.kernels.activations", "optsweep_core.kernels.networks"]

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from optsweep_core.datasets.design import Rows
from optsweep_core.devices.base import Device, Number, Vector
from optsweep_core.devices.cpu import torch_on_one_thread
from optsweep_core.kernels.activations import activate, through_activation
from optsweep_core.kernels.networks import network_pass
from optsweep_core.linalg.arrays import Array, blocks
from optsweep_core.problems.base import Evaluation, HessianProduct, RowProblem, TensorInfo
from optsweep_core.problems.softmax import CrossEntropy, softmax, through_softmax

Layer = tuple[Vector, Vector]
# From this many multiplications on, a product repays a call to torch.
LARGE_PRODUCT = 2**20
# On a CPU, a network with no larger matrix is evaluated by compiled code.
LARGEST_COMPILED_MATRIX = 2**14
# Multiplications between two chances to stop the run.
STRETCH = 2**27


def network_block_rows(width: int, device: str) -> int:
    """Rows that pass through at once. A GPU wants far more work for each launch."""
    return max(512, (2**24 if device == "cuda" else 2**14) // width)


class LayerOperations(NamedTuple):
    """The quickest form of each operation on one device. See `kernels.activations`."""

    times: Callable[..., Vector]
    activate: Callable[[Vector, Vector, bool], None]
    through_activation: Callable[[Vector, Vector, bool], None]


def _operations(device: Device, dtype: Any, is_small: bool) -> LayerOperations:
    if not device.runs_kernels:
        return LayerOperations(device.xp.matmul, _activate_tensor, _through_tensor_activation)
    if dtype == np.float64 or is_small:
        # NumPy's matmul is slow on the last layer's outer product, and its dot is not.
        return LayerOperations(np.dot, activate, through_activation)
    _float32_product(*np.zeros((2, 128, 128), dtype))  # This loads torch before the clock starts.
    return LayerOperations(_float32_product, activate, through_activation)


def _float32_product(left: Array, right: Array, out: Array | None = None) -> Array:
    """On large float32 matrices, torch's BLAS is up to three times as fast as NumPy's."""
    if left.size * right.shape[1] < LARGE_PRODUCT:
        return np.asarray(np.dot(left, right, out))
    torch = torch_on_one_thread()
    out = np.empty((len(left), right.shape[1]), left.dtype) if out is None else out
    torch.mm(torch.from_numpy(left), torch.from_numpy(right), out=torch.from_numpy(out))
    return out


def _activate_tensor(units: Vector, bias: Vector, tanh: bool) -> None:
    units += bias[..., None, :]
    if tanh:
        units.tanh_()
    else:
        units.relu_()


def _through_tensor_activation(slopes: Vector, units: Vector, tanh: bool) -> None:
    slopes *= 1 - units * units if tanh else units > 0


class NetworkProblem(RowProblem):
    """The penalty spares the biases."""

    def __init__(
        self,
        sizes: list[tuple[int, int]],
        tanh: bool,
        device: Device,
        rows: Rows,
        start: Array,
        l2: float,
    ) -> None:
        """`sizes` has each layer's inputs and outputs."""
        self._sizes, self._tanh = sizes, tanh
        penalty = None
        if l2:
            penalty = np.zeros(len(start))
            for matrix, _ in self._layers(penalty):
                matrix[:] = l2
        super().__init__(device, rows, start, penalty, len(rows.y))
        self._block_rows = network_block_rows(sizes[0][1], device.kind)
        is_small = max(inputs * outputs for inputs, outputs in sizes) <= LARGEST_COMPILED_MATRIX
        self._compiled_sizes = np.array(sizes) if is_small and device.runs_kernels else None
        # On a CPU, large products leave nothing for runs to share.
        self.stacks = is_small or not device.runs_kernels
        operations = _operations(device, start.dtype, is_small)
        self._times, self._activate, self._through_activation = operations
        self._ones = device.put(np.ones(min(self._block_rows, len(rows.y)), start.dtype))

    def tensors(self) -> list[TensorInfo]:
        """Named as in an `nn.Sequential` with an activation after each hidden layer."""
        found = []
        for index, (matrix, bias) in enumerate(self._layers(self.start)):
            hidden = index < len(self._sizes) - 1
            found.append(TensorInfo(f"{2 * index}.weight", matrix.shape, hidden))
            found.append(TensorInfo(f"{2 * index}.bias", bias.shape))
        return found

    def _layers(self, flat: Vector) -> list[Layer]:
        layers, first = [], 0
        for inputs, outputs in self._sizes:
            middle = first + inputs * outputs
            last = middle + outputs
            matrix = flat[..., first:middle].reshape(*flat.shape[:-1], outputs, inputs)
            layers.append((matrix, flat[..., middle:last]))
            first = last
        return layers

    def _forward(self, x: Vector, layers: list[Layer]) -> tuple[list[Vector], Vector]:
        """Each layer's input, and the network's output."""
        inputs = [x]
        for matrix, bias in layers[:-1]:
            units = self._times(inputs[-1], matrix.mT)
            self._activate(units, bias, self._tanh)
            inputs.append(units)
        matrix, bias = layers[-1]
        if bias.shape == (1,):  # A product with a vector is the quicker.
            return inputs, (inputs[-1] @ matrix[0] + bias)[:, None]
        return inputs, self._times(inputs[-1], matrix.mT) + bias[..., None, :]

    def _loss_and_slopes(self, outputs: Vector, y: Vector, share: float) -> tuple[Number, Vector]:
        """The summed loss, and the outputs' slopes times `share`."""
        if outputs.shape[-1] > 1:
            losses, slopes = CrossEntropy().loss_and_slopes(self.device.xp, outputs, y)
            slopes *= share
            return losses.sum(-1), slopes
        errors = outputs[..., 0]
        errors -= y
        loss = (errors * errors).sum(-1)
        errors *= 2 * share
        return loss, outputs

    def accuracy(self, weights: Vector) -> float:
        layers = self._layers(weights)
        right = (
            self._forward(self.x[part], layers)[1].argmax(1) == self.y[part]
            for part in self._blocks()
        )
        return sum(float(part.sum()) for part in right) / self.n_samples

    def _backward(
        self, inputs: list[Vector], layers: list[Layer], slopes: Vector
    ) -> Iterator[tuple[int, Vector]]:
        """From the last layer back, the slopes at its output."""
        for index in range(len(layers) - 1, 0, -1):
            yield index, slopes
            slopes = self._times(slopes, layers[index][0])
            self._through_activation(slopes, inputs[index], self._tanh)
        yield 0, slopes

    def evaluate_rows(self, x: Vector, y: Vector, weights: Vector, share: float) -> Evaluation:
        if self._compiled_sizes is not None:
            return self._evaluate_compiled(x, y, weights, share, self._compiled_sizes)
        xp, is_stack = self.device.xp, weights.ndim > 1
        gradient = xp.zeros_like(weights) if is_stack else xp.empty_like(weights)
        layers, sums, loss = self._layers(weights), self._layers(gradient), 0.0
        for part in blocks(len(y), self._stacked_rows(len(weights) if is_stack else 1)):
            inputs, outputs = self._forward(x[part], layers)
            summed, errors = self._loss_and_slopes(outputs, y[part], share)
            loss += self.device.widened(summed)
            ones = self._ones[: errors.shape[-2]]
            for index, slopes in self._backward(inputs, layers, errors):
                matrix, bias = sums[index]
                if part.start or is_stack:
                    matrix += self._times(slopes.mT, inputs[index])
                    bias += ones @ slopes
                else:
                    self._times(slopes.T, inputs[index], out=matrix)
                    xp.matmul(slopes.T, ones, out=bias)
        return loss * share, gradient

    def _evaluate_compiled(
        self, x: Array, y: Array, weights: Array, share: float, sizes: Array
    ) -> Evaluation:
        stack = weights.reshape(-1, weights.shape[-1])
        gradients, losses = np.zeros(stack.shape, stack.dtype), np.zeros(len(stack))
        # Stretches do not depend on the number of runs, and so nor does the rounding.
        for part in blocks(len(y), STRETCH // LARGEST_COMPILED_MATRIX // len(sizes)):
            losses += network_pass(x[part], y[part], stack, gradients, sizes, self._tanh, share)
        return (losses, gradients) if weights.ndim > 1 else (float(losses[0]), gradients[0])

    def rows_hessian(self, x: Vector, y: Vector, weights: Vector, share: float) -> HessianProduct:
        def product(vector: Vector) -> Vector:
            image = self.device.xp.zeros_like(vector)
            layers = [self._layers(flat) for flat in (weights, vector, image)]
            for part in blocks(len(y), self._block_rows):
                self._add_hessian_product(x[part], y[part], share, *layers)
            return image

        return product

    def _add_hessian_product(
        self,
        x: Vector,
        y: Vector,
        share: float,
        layers: list[Layer],
        moves: list[Layer],
        sums: list[Layer],
    ) -> None:
        """Both passes, differentiated along `moves` (Pearlmutter, 1994).

        A name that ends in `_change` is that value's derivative along them.
        """
        inputs, outputs = self._forward(x, layers)
        input_changes: list[Vector] = [None]
        for index, ((matrix, _), (matrix_move, bias_move)) in enumerate(
            zip(layers, moves, strict=True)
        ):
            change = inputs[index] @ matrix_move.T + bias_move
            if index:
                change += input_changes[index] @ matrix.T
            if index + 1 < len(layers):
                self._through_activation(change, inputs[index + 1], self._tanh)
            input_changes.append(change)

        if outputs.shape[1] > 1:
            slope_change = share * through_softmax(softmax(self.device.xp, outputs)[0], change)
        else:
            slope_change = 2 * share * change
        _, slopes = self._loss_and_slopes(outputs, y, share)
        for index in reversed(range(len(layers))):
            matrix_sum, bias_sum = sums[index]
            matrix_sum += slope_change.T @ inputs[index]
            bias_sum += slope_change.sum(0)
            if index:
                matrix_sum += slopes.T @ input_changes[index]
                slope_change = slope_change @ layers[index][0] + slopes @ moves[index][0]
                self._through_activation(slope_change, inputs[index], self._tanh)
                slopes = slopes @ layers[index][0]
                if self._tanh:
                    slope_change -= 2 * slopes * inputs[index] * input_changes[index]
                self._through_activation(slopes, inputs[index], self._tanh)

    def _row_curvatures(self) -> Iterator[Vector]:
        """Each row's Gauss-Newton curvature at the start: twice its output's squared gradient.

        A classifier's outputs start alike, so its first stands for all.
        """
        layers = self._layers(self.device.put(self.start))
        for part in self._blocks():
            inputs, outputs = self._forward(self.x[part], layers)
            first_output = self.device.xp.zeros_like(outputs)
            first_output[:, 0] = 1
            yield 2 * sum(
                (slopes * slopes).sum(1) * ((inputs[index] * inputs[index]).sum(1) + 1)
                for index, slopes in self._backward(inputs, layers, first_output)
            )

    def estimated_smoothness(self) -> float:
        """The Gauss-Newton trace at the start: above L, which leaves the loss room to sharpen."""
        total = sum(float(part.sum()) for part in self._row_curvatures())
        return total / self.n_samples + self._largest_penalty()

    def row_smoothness(self) -> float:
        return max(float(part.max()) for part in self._row_curvatures()) + self._largest_penalty()
