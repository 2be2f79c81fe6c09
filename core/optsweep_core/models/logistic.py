"""Logistic regression: one score for two classes, and softmax for more."""

from dataclasses import dataclass
from typing import Any

from optsweep_core.datasets.data import Data, DenseData
from optsweep_core.datasets.labels import linear_labels
from optsweep_core.datasets.synthetic import Targets
from optsweep_core.devices.base import Vector
from optsweep_core.models.base import (
    LinearModel,
    ProblemOptions,
    Reference,
    Size,
    bounding_curvature,
)
from optsweep_core.problems.iterative_optimum import iterative_optimum
from optsweep_core.problems.linear import LinearProblem
from optsweep_core.problems.logistic_optimum import logistic_optimum
from optsweep_core.problems.softmax import CrossEntropy, SoftmaxProblem

NO_OPTIMUM = (
    "No finite optimum exists, since the classes can be separated. An l2 above 0 gives one."
)
NOT_FOUND = (
    "No optimum was found: the classes can be separated, or very nearly. A larger l2 gives one."
)


@dataclass(frozen=True)
class Logistic(LinearModel):
    name = "logistic"
    description = "Logistic regression under mean log loss, with softmax past two classes"
    targets = Targets(linear_labels, classes=True)
    largest_curvature = 0.25
    kernel = "log loss"

    def parameter_count(self, size: Size) -> int:
        return super().parameter_count(size) * (size.n_classes if size.n_classes > 2 else 1)

    def working_numbers(self, size: Size, device: str) -> int:
        return 12 * size.n_samples * size.n_classes if size.n_classes > 2 else 0

    def problem(self, data: Data, options: ProblemOptions) -> LinearProblem:
        if data.n_classes <= 2:
            return super().problem(data, options)
        rows, start = self.rows(data, options.dtype, options.device), self.start(data, options)
        penalty = data.penalty(options.l2)
        return SoftmaxProblem(options.device, rows, start, penalty, data.n_classes, data.intercept)

    def loss_and_slopes(self, xp: Any, scores: Vector, targets: Vector) -> tuple[Vector, Vector]:
        """For a GPU and for sparse rows. Dense rows on a CPU have the kernel."""
        against = 1 - 2 * targets
        scores *= against
        losses = xp.logaddexp(scores, xp.zeros_like(scores))
        return losses, against * xp.exp(scores - losses)

    def curvatures(self, xp: Any, scores: Vector, targets: Vector) -> Vector:
        odds = xp.exp(-abs(scores))
        return odds / (1 + odds) ** 2

    def reference(self, data: Data, options: ProblemOptions) -> Reference:
        """The optimum is solved for on the CPU in float64, whatever the run's precision."""
        problem = self.exact_problem(data, options)
        largest = self.largest_curvature if data.n_classes <= 2 else CrossEntropy.largest_curvature
        curvature = bounding_curvature(data, options.l2, largest)
        if data.n_classes > 2 or not isinstance(data, DenseData):
            optimum = iterative_optimum(problem)
            return Reference(optimum, curvature, note=None if optimum else NOT_FOUND)
        scale = largest / 2
        at_zero = data.quadratic(options.l2 / scale)
        optimum = logistic_optimum(problem, lambda g: at_zero.hessian_solution(g) / scale)
        return Reference(optimum, curvature, note=None if optimum else NO_OPTIMUM)
