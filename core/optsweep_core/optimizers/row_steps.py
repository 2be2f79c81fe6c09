"""Steps along an estimate of the gradient from a few rows, compiled for whole epochs.

On a linear model, Python would cost far more than a row does. SGD and the variance-reduced methods
all step along `mean + (fresh − remembered)`, and differ only in their `Estimator`.
"""

__lazy_modules__ = ["optsweep_core.kernels.epochs", "optsweep_core.kernels.lazy_epochs"]

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from optsweep_core.kernels.epochs import row_steps
from optsweep_core.kernels.lazy_epochs import lazy_steps
from optsweep_core.linalg.arrays import Array
from optsweep_core.optimizers.base import Optimizer
from optsweep_core.optimizers.state import State
from optsweep_core.optimizers.transforms.schedules import Schedule
from optsweep_core.problems.linear import LinearProblem

# Numbers of data between two chances to stop the run.
STRETCH = 2**24


class Estimator(NamedTuple):
    """What is remembered of a row's gradient. By default nothing is, which is SGD."""

    tabled: bool = False
    """Its value when the row was last drawn."""
    anchored: bool = False
    """Its value at an anchor point, which is computed again each time."""
    unbiased: bool = True
    """If not, the difference only refreshes the mean, and so counts 1/n in place of 1/batch."""


def _as_entries(problem: LinearProblem) -> tuple[Any, ...]:
    """The first arguments of `lazy_steps`."""
    x, penalty = problem.x, problem.penalty
    if problem.is_sparse:
        rows = x.data, x.indices, x.indptr
    else:
        rows = x.reshape(-1), np.empty(0, np.int32), np.arange(0, x.size + 1, x.shape[1])
    # Only an intercept is ever spared the penalty, and it is the last column.
    l2, spared = (0.0, False) if penalty is None else (float(penalty[0]), bool(penalty[-1] == 0))
    return *rows, problem.y, problem.is_log_loss, l2, spared, problem.outputs


class RowSteps:
    def __init__(
        self, optimizer: Optimizer[Any], problem: LinearProblem, estimator: Estimator, size: int
    ) -> None:
        # A plain reference back to the optimizer would keep the data alive until a collection.
        self._optimizer = weakref.proxy(optimizer)
        self._oracle, self._estimator, self._size = optimizer.oracle, estimator, size
        self._zeros = np.zeros_like(problem.start)
        self.penalty = self._zeros if problem.penalty is None else problem.penalty
        self.outputs, x = problem.outputs, problem.x
        self._kernel: Callable[..., None]
        if problem.is_sparse or problem.outputs > 1:
            constants: tuple[Any, ...] = (*_as_entries(problem), *estimator)
            self._kernel = partial(lazy_steps, *constants)
        else:
            self._kernel = partial(
                row_steps, x, problem.y, problem.is_log_loss, self.penalty, *estimator
            )
        # Each call of the lazy kernel ends with a pass over the weights, which its rows must repay.
        row_cost = max(x.size // x.shape[0], 1) * problem.outputs
        self._most_batches = max(1, max(STRETCH, 8 * len(problem.start)) // (size * row_cost))

    @classmethod
    def where_compiled(
        cls, optimizer: Optimizer[Any], estimator: Estimator, size: int
    ) -> Self | None:
        problem = optimizer.oracle.problem
        if (
            isinstance(problem, LinearProblem)
            and problem.is_compiled
            and not optimizer.settings.is_stack
        ):
            return cls(optimizer, problem, estimator, size)
        return None

    def take(
        self,
        state: State,
        chosen: Array,
        schedule: Schedule,
        memory: Array | None = None,
        mean: Array | None = None,
    ) -> None:
        """An update for each batch of the chosen rows. See `kernels.epochs.row_steps`."""
        size, readings = self._size, 2 if self._estimator.anchored else 1
        memory = np.zeros_like(self._zeros) if memory is None else memory
        mean = np.zeros_like(self._zeros) if mean is None else mean
        while len(chosen):
            most = min(self._most_batches, self._optimizer.updates_until_pause(state))
            if self._oracle.rows_left < readings * len(chosen):
                # If not even one batch can be paid for, charging for it ends the run.
                most = min(most, max(self._oracle.rows_left // (readings * size), 1))
            rows, chosen = chosen[: int(most) * size], chosen[int(most) * size :]
            batches = -(-len(rows) // size)
            self._oracle.charge_batches(readings * len(rows), readings * batches)
            numbers = np.arange(state.updates, state.updates + batches)
            rates = np.array(schedule(numbers), np.float64, ndmin=1)
            self._kernel(rates, size, rows, state.weights, memory, mean)
            self._optimizer.count_updates(state, batches)
