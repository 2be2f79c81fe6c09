"""Methods whose gradient noise vanishes at the optimum, so that a constant step converges.

Rows are drawn with replacement, as the proofs assume: SAG can diverge on shuffles. A linear model
runs compiled, on one slope a row. A network takes the same steps here, on whole gradients.
"""

from collections.abc import Iterator

import numpy as np

from optsweep_core.data.arrays import Array, blocks
from optsweep_core.training.optimizers.base import Optimizer
from optsweep_core.training.optimizers.rowwise import RowSteps
from optsweep_core.training.problems import epochs
from optsweep_core.training.problems.base import Evaluation

DRAWN_AT_ONCE = 2**16


class _Sampled(Optimizer):
    method: int

    def prepare(self) -> None:
        assert self.setting.batch_size is not None
        self._n, self._size = self.oracle.problem.n_samples, self.setting.batch_size
        self._rows = RowSteps.of(self, self.method)

    def _draws(self, count: int) -> Iterator[Array]:
        """`count` rows in stretches of whole batches, or for a network a batch at a time."""
        for part in blocks(count, self._size * max(1, DRAWN_AT_ONCE // self._size)):
            chosen = self.sampler.integers(self._n, size=part.stop - part.start)
            if self._rows is None:
                yield from (chosen[batch] for batch in blocks(len(chosen), self._size))
            else:
                yield chosen


class SAGA(_Sampled):
    """θ⁺ = θ − η(∇fᵢ(θ) − storedᵢ + mean of stored) (Defazio, Bach and Lacoste-Julien, 2014)."""

    method = epochs.SAGA

    def prepare(self) -> None:
        super().prepare()
        self.uses_evaluation = False
        shape = (self._n,) if self._rows else (self._n, len(self.weights))
        self._table, self._mean = np.zeros(shape, self.weights.dtype), self.zeros()
        self.state.append(self._table)

    def step(self, here: Evaluation) -> None:
        for chosen in self._draws(self._n):
            if self._rows is None:
                self._update(chosen)
            else:
                self._rows.take(chosen, self._table, self._mean)

    def _update(self, chosen: Array) -> None:
        direction = len(chosen) * self._mean
        rows, repeats = np.unique(chosen, return_counts=True)
        self.oracle.charge_batches(len(chosen) - len(rows), 1 - len(rows))
        for k, (row, times) in enumerate(zip(rows, repeats.tolist(), strict=True)):
            fresh = self.oracle.evaluate_batch(self.weights, rows[k : k + 1], 1)[1]
            change = fresh - self._table[row]
            self._table[row] = fresh
            self._mean += change / self._n
            direction += change * (times if self.method == epochs.SAGA else self._size / self._n)
        self.weights -= (self.lr / self._size) * direction


class SAG(SAGA):
    """Refresh storedᵢ, then θ⁺ = θ − η·mean of stored (Le Roux, Schmidt and Bach, 2012)."""

    method = epochs.SAG


class SVRG(_Sampled):
    """θ⁺ = θ − η(∇fᵢ(θ) − ∇fᵢ(a) + ∇f(a)), for an anchor a (Johnson and Zhang, 2013)."""

    method = epochs.SVRG

    def prepare(self) -> None:
        super().prepare()
        self._anchor, self._mean = self.zeros(), self.zeros()

    def step(self, here: Evaluation) -> None:
        self._anchor[:], self._mean[:] = self.weights, here[1]
        if self._rows is not None:
            self._mean -= self._rows.penalty * self._anchor
        count = max(1, round(self.options["inner_epochs"] * self._n))
        if self.options["anchor"] == "random":
            # Iterates after the chosen one would be thrown away, so they are never made.
            count = min(count, self._size * int(self.sampler.integers(count) // self._size + 1))
        for chosen in self._draws(count):
            if self._rows is not None:
                self._rows.take(chosen, self._anchor, self._mean)
                continue
            direction = self.oracle.evaluate_batch(self.weights, chosen, self._size)[1]
            direction -= self.oracle.evaluate_batch(self._anchor, chosen, self._size)[1]
            self.weights -= self.lr * (direction + self._mean * (len(chosen) / self._size))
