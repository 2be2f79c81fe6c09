"""A multilayer perceptron under mean squared error, with its backward pass written out.

Its weights are laid out as torch lays out a stack of `nn.Linear` layers: each layer's matrix of
outputs × inputs, and then its biases.
"""

__lazy_modules__ = ["optsweep_core.kernels.activations"]

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from optsweep_core.datasets.design import Rows
from optsweep_core.datasets.store import Data, Targets
from optsweep_core.datasets.streams import Stream
from optsweep_core.datasets.synthetic import Labeller, Synthetic
from optsweep_core.devices.base import Device, Vector
from optsweep_core.devices.cpu import torch_on_one_thread
from optsweep_core.domain.options import option
from optsweep_core.domain.runs.outcomes import PROGRESS
from optsweep_core.domain.specs.factors import FACTORS
from optsweep_core.kernels.activations import activate, through_activation
from optsweep_core.linalg.arrays import Array, blocks
from optsweep_core.models.base import Model, ProblemOptions, Reference
from optsweep_core.problems.base import Evaluation, RowProblem

Layer = tuple[Vector, Vector]
TEACHER_UNITS = 16
# From this many multiplications on, a product repays a call to torch.
LARGE_PRODUCT = 2**20
NOTHING_LEARNED = "The network does no better than one that always predicts the targets' mean."


def _teacher_labels(source: Synthetic) -> Labeller:
    """One tanh layer whatever the student's shape, so that all students see the same data."""
    seed, d = source.population.seed, source.population.n_features
    draw, generator = Stream.TEACHER.generator(seed, d).standard_normal, source.target_generator()
    inner = draw((d, TEACHER_UNITS)) / math.sqrt(source.variances.sum())
    outer = draw(TEACHER_UNITS)
    return lambda x: np.tanh(x @ inner) @ outer + generator.normal(0, source.noise, len(x))


@dataclass(frozen=True)
class MLP(Model):
    name = "mlp"
    description = "A multilayer perceptron under mean squared error"
    targets = Targets(_teacher_labels)
    random_start = has_biases = takes_network_factors = True

    width: int = option(FACTORS["width"])
    depth: int = option(FACTORS["depth"])
    activation: str = option(FACTORS["activation"])

    def layer_sizes(self, n_features: int) -> list[tuple[int, int]]:
        """Each layer's inputs and outputs."""
        return list(itertools.pairwise([n_features, *[self.width] * self.depth, 1]))

    def block_rows(self, device: str) -> int:
        """Rows that pass through at once. A GPU wants far more work for each launch."""
        return max(512, (2**24 if device == "cuda" else 2**14) // self.width)

    def parameter_count(self, n_features: int, intercept: bool) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in self.layer_sizes(n_features))

    def working_numbers(self, n_samples: int, n_features: int, device: str) -> int:
        rows = min(n_samples, self.block_rows(device))
        return rows * (self.width * (self.depth + 4) + n_features)

    def start(self, data: Data, options: ProblemOptions) -> Array:
        """Uniform within 1/√inputs, as in torch."""
        assert options.seed is not None
        generator = Stream.START.generator(options.seed, data.n_features)
        layers = [
            generator.uniform(-1, 1, (inputs + 1) * outputs) / math.sqrt(inputs)
            for inputs, outputs in self.layer_sizes(data.n_features)
        ]
        return np.concatenate(layers, dtype=options.dtype)

    def problem(self, data: Data, options: ProblemOptions) -> RowProblem:
        rows = self.rows(data, options.dtype, options.device)
        return NetworkProblem(self, options.device, rows, self.start(data, options), options.l2)

    def reference(self, data: Data, options: ProblemOptions) -> Reference:
        targets = self.rows(data, options.dtype).y
        return Reference(baseline_loss=float(targets.var(dtype=np.float64)))

    def note(self, reference: Reference, final_loss: float) -> str | None:
        assert reference.baseline_loss is not None
        return NOTHING_LEARNED if final_loss >= (1 - PROGRESS) * reference.baseline_loss else None


class LayerOperations(NamedTuple):
    """The quickest form of each operation on one device. See `kernels.activations`."""

    times: Callable[..., Vector]
    activate: Callable[[Vector, Vector, bool], None]
    through_activation: Callable[[Vector, Vector, bool], None]


def _operations(device: Device, dtype: Any) -> LayerOperations:
    if not device.runs_kernels:
        return LayerOperations(device.xp.matmul, _activate_tensor, _through_tensor_activation)
    if dtype == np.float64:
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
    units += bias
    if tanh:
        units.tanh_()
    else:
        units.relu_()


def _through_tensor_activation(slopes: Vector, units: Vector, tanh: bool) -> None:
    slopes *= 1 - units * units if tanh else units > 0


class NetworkProblem(RowProblem):
    """The penalty spares the biases."""

    def __init__(self, model: MLP, device: Device, rows: Rows, start: Array, l2: float) -> None:
        self._sizes = model.layer_sizes(rows.x.shape[1])
        self._tanh = model.activation == "tanh"
        penalty = None
        if l2:
            penalty = np.zeros(len(start))
            for matrix, _ in self._layers(penalty):
                matrix[:] = l2
        super().__init__(device, rows, start, penalty, len(rows.y))
        self._block_rows = model.block_rows(device.kind)
        self._times, self._activate, self._through_activation = _operations(device, start.dtype)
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
            self._activate(units, bias, self._tanh)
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
            slopes = self._times(slopes, layers[index][0])
            self._through_activation(slopes, inputs[index], self._tanh)
        yield 0, slopes

    def evaluate_rows(self, x: Vector, y: Vector, weights: Vector, share: float) -> Evaluation:
        xp = self.device.xp
        gradient = xp.empty_like(weights)
        layers, sums, loss = self._layers(weights), self._layers(gradient), 0.0
        for part in blocks(len(y), self._block_rows):
            inputs, errors = self._forward(x[part], layers)
            errors -= y[part]
            loss += self.device.widened(errors.dot(errors))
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

    def estimated_smoothness(self) -> float:
        """The Gauss-Newton trace at the start: above L, which leaves the loss room to sharpen."""
        total = sum(float(part.sum()) for part in self._row_curvatures())
        return total / self.n_samples + self._largest_penalty()

    def row_smoothness(self) -> float:
        return max(float(part.max()) for part in self._row_curvatures()) + self._largest_penalty()
