"""All that an optimizer learns of its problem passes through here, and is counted and timed."""

from collections.abc import Callable
from typing import NamedTuple

from optsweep_core.data.arrays import Array, Checkpoint
from optsweep_core.data.inverse import Inverse
from optsweep_core.training.devices import Vector
from optsweep_core.training.problems.base import Evaluation, Problem, RowProblem, SeenFromHost
from optsweep_core.training.problems.linear import Linear


class Prices(NamedTuple):
    """The seconds that work would take on the real rows."""

    gradient: float
    hessian: float


class Cost(NamedTuple):
    evaluations: int
    rows: int
    seconds: float


class Oracle:
    """With prices, the time of evaluations is replaced by what the real rows would have cost."""

    def __init__(self, problem: Problem, checkpoint: Checkpoint, prices: Prices | None) -> None:
        self.problem, self.checkpoint, self._prices = problem, checkpoint, prices
        self.clock = problem.device.clock
        self.evaluations = 0
        self.rows_read = 0
        self.seconds = 0.0
        self.record_seconds = 0.0
        """What the latest evaluation for the record took."""

    def evaluate(self, weights: Vector) -> Evaluation:
        self.checkpoint()
        if self._prices is None:
            self.charge_pass(0.0)
            return self.problem.evaluate(weights)
        began = self.clock()
        evaluation = self.problem.evaluate(weights)
        self.charge_pass(0.0)
        self.seconds -= self.clock() - began
        return evaluation

    def charge_pass(self, seconds: float) -> None:
        """Count one full evaluation. `seconds` is its time, if it was made outside the step."""
        self.evaluations += 1
        self.rows_read += self.problem.n_samples
        self.seconds += seconds if self._prices is None else self._prices.gradient

    def cost_of_record(self) -> Cost:
        """What a method owes if it uses the latest evaluation that was made for the record."""
        seconds = self.record_seconds if self._prices is None else self._prices.gradient
        return Cost(1, self.problem.n_samples, seconds)

    def on_credit(self, evaluate: Callable[[], Evaluation]) -> tuple[Evaluation, Cost]:
        """Evaluate within a step, uncounted and off the clock until its cost is paid."""
        evaluations, rows, seconds = self.evaluations, self.rows_read, self.seconds
        began = self.clock()
        evaluation = evaluate()
        elapsed = self.clock() - began
        owed = self.seconds - seconds + elapsed
        cost = Cost(self.evaluations - evaluations, self.rows_read - rows, owed)
        self.evaluations, self.rows_read, self.seconds = evaluations, rows, seconds - elapsed
        return evaluation, cost

    def pay(self, cost: Cost) -> None:
        self.evaluations += cost.evaluations
        self.rows_read += cost.rows
        self.seconds += cost.seconds

    def evaluate_batch(self, weights: Vector, chosen: Vector, size: int) -> Evaluation:
        assert isinstance(self.problem, RowProblem)
        self.charge_batches(len(chosen), 1)
        return self.problem.evaluate_batch(weights, chosen, size)

    def charge_batches(self, rows: int, batches: int) -> None:
        self.checkpoint()
        self.evaluations += batches
        self.rows_read += rows

    def hessian(self, weights: Array) -> Inverse:
        """A Hessian counts as one pass for each of its columns."""
        problem = self.problem.problem if isinstance(self.problem, SeenFromHost) else self.problem
        assert isinstance(problem, Linear)
        self.rows_read += len(weights) * problem.n_samples
        self.seconds += self._prices.hessian if self._prices else 0.0
        return problem.hessian(weights, self.checkpoint)

    def as_weights(self, vector: Array) -> Array:
        """Untimed, since on the real rows there would be nothing to convert."""
        began = self.clock()
        converted = self.problem.as_weights(vector)
        self.seconds -= self.clock() - began
        return converted
