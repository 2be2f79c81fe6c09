"""All that an optimizer learns of its problem passes through here, and is counted and timed."""

import math
from collections.abc import Callable
from typing import NamedTuple

from optsweep_core.devices.base import Vector
from optsweep_core.interrupts import stop_if_asked
from optsweep_core.linalg.arrays import Array
from optsweep_core.linalg.inverse import Inverse
from optsweep_core.problems.base import Evaluation, HessianProduct, Objective


class ProjectedSeconds(NamedTuple):
    """What one gradient and one Hessian would take on the real rows."""

    gradient: float
    hessian: float


class Cost(NamedTuple):
    evaluations: int
    rows: int
    seconds: float


class BudgetSpent(BaseException):
    """Raised in place of work that the run cannot pay for. No plug-in's `except` may catch it."""


class Oracle:
    """With `projected`, those seconds are counted in place of the evaluations' own."""

    def __init__(self, problem: Objective, projected: ProjectedSeconds | None = None) -> None:
        self.problem, self._projected = problem, projected
        self.clock = problem.device.clock
        self.evaluations = 0
        self.rows_read = 0
        self.most_rows = math.inf
        self.seconds = 0.0
        self.record_seconds = 0.0
        """What the latest evaluation for the trace took."""

    @property
    def rows_left(self) -> float:
        return self.most_rows - self.rows_read

    def evaluate(self, weights: Vector) -> Evaluation:
        stop_if_asked()
        self._count_pass(0.0)
        if self._projected is None:
            return self.problem.evaluate(weights)
        began = self.clock()
        evaluation = self.problem.evaluate(weights)
        self.seconds -= self.clock() - began
        return evaluation

    def charge_record(self) -> None:
        """Count the latest evaluation for the trace, because the optimizer uses it too."""
        self._count_pass(self.record_seconds)

    def evaluate_uncounted(self, evaluate: Callable[[], Evaluation]) -> tuple[Evaluation, Cost]:
        """Evaluate within a step. Nothing is counted or timed until the cost goes to `charge`."""
        evaluations, rows, seconds = self.evaluations, self.rows_read, self.seconds
        began = self.clock()
        evaluation = evaluate()
        elapsed = self.clock() - began
        owed = self.seconds - seconds + elapsed
        cost = Cost(self.evaluations - evaluations, self.rows_read - rows, owed)
        self.evaluations, self.rows_read, self.seconds = evaluations, rows, seconds - elapsed
        return evaluation, cost

    def charge(self, cost: Cost) -> None:
        self._read(cost.rows)
        self.evaluations += cost.evaluations
        self.seconds += cost.seconds

    def evaluate_batch(self, weights: Vector, chosen: Vector, size: int) -> Evaluation:
        self.charge_batches(len(chosen), 1)
        return self.problem.evaluate_batch(weights, chosen, size)

    def charge_batches(self, rows: int, batches: int) -> None:
        stop_if_asked()
        self._read(rows)
        self.evaluations += batches

    def evaluate_with_hessian(
        self, weights: Vector, chosen: Vector, size: int
    ) -> tuple[Evaluation, HessianProduct]:
        """On the chosen rows, or on all if they are None. Each product reads those rows again."""
        rows = self.problem.n_samples if chosen is None else len(chosen)
        self.charge_batches(rows, 1)
        evaluation, product = self._as_a_pass(
            self.problem.evaluate_with_hessian, weights, chosen, size
        )

        def counted_product(vector: Vector) -> Vector:
            self.charge_batches(rows, 0)
            return self._as_a_pass(product, vector)

        return evaluation, counted_product

    def _as_a_pass[T](self, work: Callable[..., T], *arguments: object) -> T:
        """Where seconds are projected, those of a pass take the place of the work's own."""
        if self._projected is None:
            return work(*arguments)
        began = self.clock()
        result = work(*arguments)
        self.seconds += self._projected.gradient - (self.clock() - began)
        return result

    def hessian(self, weights: Array) -> Inverse:
        """A Hessian counts as one pass for each of its columns."""
        self._read(len(weights) * self.problem.n_samples)
        self.seconds += self._projected.hessian if self._projected else 0.0
        return self.problem.hessian(weights)

    def as_weights(self, vector: Array) -> Array:
        """Untimed, since on the real rows there would be nothing to convert."""
        began = self.clock()
        converted = self.problem.as_weights(vector)
        self.seconds -= self.clock() - began
        return converted

    def _count_pass(self, seconds: float) -> None:
        """`seconds` is the pass's time, if it was made outside the step that is being timed."""
        self._read(self.problem.n_samples)
        self.evaluations += 1
        self.seconds += seconds if self._projected is None else self._projected.gradient

    def _read(self, rows: int) -> None:
        if self.rows_read + rows > self.most_rows:
            raise BudgetSpent
        self.rows_read += rows
