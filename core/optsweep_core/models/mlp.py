"""A multilayer perceptron, under mean squared error or as a classifier."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from optsweep_core.datasets.data import Data
from optsweep_core.datasets.labels import draw_classes
from optsweep_core.datasets.streams import Stream
from optsweep_core.datasets.synthetic import Labeller, Synthetic, Targets
from optsweep_core.domain.options import option
from optsweep_core.domain.runs.outcomes import PROGRESS
from optsweep_core.domain.specs.factors import FACTORS
from optsweep_core.linalg.arrays import Array
from optsweep_core.models.base import Model, ProblemOptions, Reference, Size
from optsweep_core.problems.network import NetworkProblem, network_block_rows

TEACHER_UNITS = 16


def _teacher(source: Synthetic, *outputs: int) -> Labeller:
    """One tanh layer whatever the student's shape, so that all students see the same data."""
    seed, d = source.population.seed, source.population.n_features
    draw = Stream.TEACHER.generator(seed, d).standard_normal
    inner = draw((d, TEACHER_UNITS)) / math.sqrt(source.variances.sum())
    outer = draw((TEACHER_UNITS, *outputs))
    return lambda x: np.tanh(x @ inner) @ outer


def _teacher_values(source: Synthetic) -> Labeller:
    teacher, generator = _teacher(source), source.target_generator()
    return lambda x: teacher(x) + generator.normal(0, source.noise, len(x))


def _teacher_classes(source: Synthetic) -> Labeller:
    teacher, generator = _teacher(source, source.n_classes), source.target_generator()
    return lambda x: draw_classes(teacher(x), generator)


@dataclass(frozen=True)
class MLP(Model):
    name = "mlp"
    description = "A multilayer perceptron under mean squared error"
    targets = Targets(_teacher_values)
    random_start = has_biases = takes_network_factors = may_have_hidden_layers = True
    starts_at_zero = False

    width: int = option(FACTORS["width"])
    depth: int = option(FACTORS["depth"])
    activation: str = option(FACTORS["activation"])

    def layer_sizes(self, n_features: int, n_classes: int) -> list[tuple[int, int]]:
        """Each layer's inputs and outputs."""
        outputs = n_classes if self.targets.classes else 1
        return list(itertools.pairwise([n_features, *[self.width] * self.depth, outputs]))

    def parameter_count(self, size: Size) -> int:
        layers = self.layer_sizes(size.n_features, size.n_classes)
        return sum((inputs + 1) * outputs for inputs, outputs in layers)

    def working_numbers(self, size: Size, device: str) -> int:
        rows = min(size.n_samples, network_block_rows(self.width, device))
        scores = 3 * size.n_classes * self.targets.classes
        return rows * (self.width * (self.depth + 4) + size.n_features + scores)

    def start(self, data: Data, options: ProblemOptions) -> Array:
        """Uniform within 1/√inputs, as in torch."""
        assert options.seed is not None
        generator = Stream.START.generator(options.seed, data.n_features)
        layers = [
            generator.uniform(-1, 1, (inputs + 1) * outputs) / math.sqrt(inputs)
            for inputs, outputs in self.layer_sizes(data.n_features, data.n_classes)
        ]
        return np.concatenate(layers, dtype=options.dtype)

    def problem(self, data: Data, options: ProblemOptions) -> NetworkProblem:
        sizes, tanh = self.layer_sizes(data.n_features, data.n_classes), self.activation == "tanh"
        rows, start = self.rows(data, options.dtype, options.device), self.start(data, options)
        return NetworkProblem(sizes, tanh, options.device, rows, start, options.l2)

    def reference(self, data: Data, options: ProblemOptions) -> Reference:
        targets = self.rows(data, options.dtype).y
        return Reference(baseline_loss=float(targets.var(dtype=np.float64)))

    def note(self, reference: Reference, final_loss: float) -> str | None:
        assert reference.baseline_loss is not None
        if final_loss < (1 - PROGRESS) * reference.baseline_loss:
            return None
        constant = "the classes' shares" if self.targets.classes else "the targets' mean"
        return f"The network does no better than one that always predicts {constant}."


@dataclass(frozen=True)
class MLPClassifier(MLP):
    name = "mlp_classifier"
    description = "A multilayer perceptron with an output for each class, under cross-entropy"
    targets = Targets(_teacher_classes, classes=True)

    def reference(self, data: Data, options: ProblemOptions) -> Reference:
        _, counts = np.unique(self.rows(data, options.dtype).y, return_counts=True)
        return Reference(baseline_loss=float(special.entr(counts / data.n_samples).sum()))
