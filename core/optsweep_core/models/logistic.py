"""Logistic regression on two classes, whose targets are 0 and 1."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from optsweep_core.datasets.store import Data, Targets
from optsweep_core.datasets.synthetic import Labeller, Synthetic
from optsweep_core.devices.base import Number, Vector
from optsweep_core.devices.cpu import CPU
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.service.datasets import Dataset
from optsweep_core.linalg.arrays import Array
from optsweep_core.models.base import LinearModel, ProblemOptions, Reference
from optsweep_core.problems.linear import LinearProblem
from optsweep_core.problems.logistic_optimum import logistic_optimum

LOGIT_DEVIATION = 2.0
NO_OPTIMUM = (
    "No finite optimum exists, since the classes can be separated. An l2 above 0 gives one."
)


def _bernoulli_labels(source: Synthetic) -> Labeller:
    population, generator = source.population, source.target_generator()
    deviation = math.sqrt(source.variances @ population.weights_on_axes**2)
    weights = population.weights * (LOGIT_DEVIATION / deviation)
    return lambda x: np.asarray(generator.random(len(x)) < special.expit(x @ weights))


def _larger_is_positive(column: Array) -> Array:
    return np.asarray(column == column.max())


@dataclass(frozen=True)
class Logistic(LinearModel):
    name = "logistic"
    description = "Logistic regression on two classes, under mean log loss"
    targets = Targets(_bernoulli_labels, _larger_is_positive)
    largest_curvature = 0.25
    kernel = "log loss"

    @classmethod
    def check_dataset(cls, dataset: Dataset) -> None:
        if not dataset.binary_target:
            raise Invalid(
                f"logistic needs a target of exactly two values, which {shown(dataset.name)} lacks",
                field="model",
                fix="Use least_squares or mlp, or upload the data with a two-valued target",
            )

    def loss_and_slopes(self, xp: Any, scores: Vector, targets: Vector) -> tuple[Number, Vector]:
        """Only a GPU calls this, since a CPU has the kernel. So it uses torch's own functions."""
        against = 1 - 2 * targets
        scores *= against
        return -xp.nn.functional.logsigmoid(-scores).sum(), scores.sigmoid_().mul_(against)

    def curvatures(self, xp: Any, scores: Vector, targets: Vector) -> Vector:
        odds = xp.exp(-abs(scores))
        return odds / (1 + odds) ** 2

    def reference(self, data: Data, options: ProblemOptions) -> Reference:
        """The optimum is solved for on the CPU in float64, whatever the run's precision."""
        scale, design = self.hessian_scale, data.design
        rows, penalty = self.rows(data, options.dtype), design.penalty(options.l2)
        problem = LinearProblem(self, CPU, rows, np.zeros(design.width), penalty, data.n_samples)
        at_zero = data.quadratic(options.l2 / scale)
        optimum = logistic_optimum(problem, lambda g: at_zero.hessian_solution(g) / scale)
        return super().reference(data, options)._replace(optimum=optimum)

    def note(self, reference: Reference, final_loss: float) -> str | None:
        return NO_OPTIMUM if reference.optimum is None else None
