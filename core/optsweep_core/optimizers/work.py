"""The rows that an optimizer reads: those of one update, and those of a whole step."""

import math
from typing import NamedTuple

from optsweep_core.devices.base import Vector
from optsweep_core.optimizers.transforms.clipping import clip
from optsweep_core.problems.base import Evaluation, HessianProduct
from optsweep_core.problems.oracle import Oracle


class Evaluate(NamedTuple):
    """Evaluates any point on one update's rows, with the gradient clipped if the recipe says."""

    oracle: Oracle
    chosen: Vector
    """None for all rows."""
    size: int
    clip_norm: float | None

    def __call__(self, weights: Vector) -> Evaluation:
        if self.chosen is None:
            return self._clipped(self.oracle.evaluate(weights))
        return self._clipped(self.oracle.evaluate_batch(weights, self.chosen, self.size))

    def with_hessian(self, weights: Vector) -> tuple[Evaluation, HessianProduct]:
        evaluation, product = self.oracle.evaluate_with_hessian(weights, self.chosen, self.size)
        return self._clipped(evaluation), product

    def _clipped(self, evaluation: Evaluation) -> Evaluation:
        if self.clip_norm is None:
            return evaluation
        return clip(evaluation, self.clip_norm, self.oracle.problem.device)


class StepPlan(NamedTuple):
    """A step reads `first_rows`, and then takes `rows` in batches, each `readings` times."""

    rows: int
    size: int
    readings: int = 1
    first_rows: int = 0

    @classmethod
    def of(cls, rows: int, size: int | None, smallest_batch: int) -> "StepPlan":
        """Batch norm cannot take a last row alone, so a batch that is too short is left out."""
        size = size or rows
        left_out = rows % size if rows > size and rows % size < smallest_batch else 0
        return cls(rows - left_out, size)

    @property
    def updates(self) -> int:
        return math.ceil(self.rows / self.size)

    def updates_within(self, budget: int) -> int:
        """How many a budget of so many rows pays for."""
        steps, rest = divmod(budget, self.first_rows + self.readings * self.rows)
        return steps * self.updates + max(rest - self.first_rows, 0) // (self.readings * self.size)


def rows_in(passes: float, n_samples: int) -> int:
    """A product such as 0.29 × 100 falls just short of the whole number that was meant."""
    return math.floor(round(passes * n_samples, 6))
