"""All that an optimizer learns of its problem passes through here, and is counted and timed."""

from collections.abc import Callable
from typing import NamedTuple

from optsweep_core.devices.base import Vector
from optsweep_core.interrupts import stop_if_asked
from optsweep_core.linalg.arrays import Array
from optsweep_core.linalg.inverse import Inverse
from optsweep_core.problems.base import Evaluation, Objective


class ProjectedSeconds(NamedTuple):
    """What one gradient and one Hessian would take on the real rows."""

    gradient: float
    hessian: float


class Cost(NamedTuple):
    evaluations: int
    rows: int
    seconds: float


class Oracle:
    """With `projected`, those seconds are counted in place of the evaluations' own."""

    def __init__(self, problem: Objective, projected: ProjectedSeconds | None = None) -> None:
        self.problem, self._projected = problem, projected
        self.clock = problem.device.clock
        self.evaluations = 0
        self.rows_read = 0
        self.seconds = 0.0
        self.record_seconds = 0.0
        """What the latest evaluation for the trace took."""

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
        self.evaluations += cost.evaluations
        self.rows_read += cost.rows
        self.seconds += cost.seconds

    def evaluate_batch(self, weights: Vector, chosen: Vector, size: int) -> Evaluation:
        self.charge_batches(len(chosen), 1)
        return self.problem.evaluate_batch(weights, chosen, size)

    def charge_batches(self, rows: int, batches: int) -> None:
        stop_if_asked()
        self.evaluations += batches
        self.rows_read += rows

    def hessian(self, weights: Array) -> Inverse:
        """A Hessian counts as one pass for each of its columns."""
        self.rows_read += len(weights) * self.problem.n_samples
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
        self.evaluations += 1
        self.rows_read += self.problem.n_samples
        self.seconds += seconds if self._projected is None else self._projected.gradient
