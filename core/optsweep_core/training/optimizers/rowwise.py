"""Runs whole epochs of a linear model in compiled code, where Python would cost more than a row."""

from typing import Self

import numpy as np

from optsweep_core.data.arrays import Array, blocks
from optsweep_core.training.devices import HOST
from optsweep_core.training.optimizers.base import Optimizer
from optsweep_core.training.problems import epochs
from optsweep_core.training.problems.linear import Linear

# Numbers of data between two chances to stop the run.
STRETCH = 2**24
# SGD's larger batches are quicker through the full pass, which takes four rows at once.
LARGEST_SGD_BATCH = 128


class RowSteps:
    def __init__(self, owner: Optimizer, problem: Linear, method: int, size: int) -> None:
        self._oracle, self._weights, self._method = owner.oracle, owner.weights, method
        self._size, self._nothing = size, np.zeros_like(owner.weights)
        self.penalty = np.zeros_like(owner.weights) if problem.penalty is None else problem.penalty
        self._arguments = problem.x, problem.y, problem.logistic, self.penalty
        self._lr = owner.lr

    @classmethod
    def of(cls, owner: Optimizer, method: int) -> Self | None:
        """None where the compiled loop does not serve."""
        problem, size = owner.oracle.problem, owner.setting.batch_size
        if size is None or not isinstance(problem, Linear) or problem.device is not HOST:
            return None
        if method == epochs.SGD and size > LARGEST_SGD_BATCH:
            return None
        return cls(owner, problem, method, size)

    def take(self, chosen: Array, memory: Array | None = None, mean: Array | None = None) -> None:
        """Step through the chosen rows. See `epochs.row_steps`."""
        size, readings = self._size, 2 if self._method == epochs.SVRG else 1
        state = [self._nothing if part is None else part for part in (memory, mean)]
        for part in blocks(len(chosen), size * max(1, STRETCH // (size * len(self._weights)))):
            rows = chosen[part]
            self._oracle.charge_batches(readings * len(rows), readings * -(-len(rows) // size))
            epochs.row_steps(
                *self._arguments, self._method, self._lr, size, rows, self._weights, *state
            )
