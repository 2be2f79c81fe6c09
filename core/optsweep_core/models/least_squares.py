"""Linear regression under mean squared error."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from optsweep_core.datasets.data import Data, DenseData
from optsweep_core.datasets.design import Rows
from optsweep_core.devices.base import Vector
from optsweep_core.models.base import LinearModel, ProblemOptions, Reference
from optsweep_core.problems.banded import BandedProblem
from optsweep_core.problems.base import Objective, Optimum
from optsweep_core.problems.iterative_optimum import iterative_optimum
from optsweep_core.problems.linear import LinearProblem

NOT_FOUND = "The optimum could not be found to full precision. An l2 above 0 makes that easier."


@dataclass(frozen=True)
class LeastSquares(LinearModel):
    name = "least_squares"
    description = "Linear regression under mean squared error"
    quadratic = True
    largest_curvature = 2.0
    kernel = "squared error"

    def loss_and_slopes(self, xp: Any, scores: Vector, targets: Vector) -> tuple[Vector, Vector]:
        scores -= targets
        return scores * scores, 2 * scores

    def curvatures(self, xp: Any, scores: Vector, targets: Vector) -> Vector:
        return xp.full_like(scores, 2.0)

    def reference(self, data: Data, options: ProblemOptions) -> Reference:
        if not isinstance(data, DenseData):
            optimum = iterative_optimum(self.exact_problem(data, options))
            return Reference(
                optimum, data.curvature(options.l2), note=None if optimum else NOT_FOUND
            )
        quadratic = data.quadratic(options.l2)
        return Reference(Optimum(quadratic.optimum, quadratic.optimal_loss), quadratic.curvature)

    def reduced_problem(
        self, data: Data, options: ProblemOptions, any_coordinates: bool
    ) -> Objective:
        """The usual problem on the few reduced rows, with the true n as its divisor."""
        assert isinstance(data, DenseData)
        quadratic, device = data.quadratic(options.l2), options.device
        if any_coordinates and quadratic.band is not None and device.runs_kernels:
            return BandedProblem(quadratic, data.n_samples)
        design = data.design
        rows = Rows(device.put(design.reduced.features), device.put(design.reduced.target))
        start, penalty = np.zeros(design.width), design.penalty(options.l2)
        return LinearProblem(self, device, rows, start, penalty, data.n_samples, data.intercept)
