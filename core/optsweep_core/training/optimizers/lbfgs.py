"""L-BFGS with the iterates, options and stopping rules of torch.optim.LBFGS.

Torch spends its time in a Python loop over the history. Here that loop is compiled.
"""

import math

import numpy as np

from optsweep_core.data.arrays import Array
from optsweep_core.data.memory import history_pairs
from optsweep_core.domain.catalog.curvature import evaluation_budget
from optsweep_core.training.compiled import compiled
from optsweep_core.training.optimizers.base import Optimizer
from optsweep_core.training.optimizers.line_search import Search
from optsweep_core.training.problems.base import Evaluation

# Torch keeps a pair only if its curvature is above this, whatever the problem's scale.
LEAST_CURVATURE = 1e-10


class LBFGS(Optimizer):
    """Up to `max_iter` iterations a step, each along −H∇f (Liu and Nocedal, 1989)."""

    # Its few tests on single entries are made in the weights' own coordinates.
    rotation_invariant = True
    keeps_to_host = True

    def prepare(self) -> None:
        pairs, size = history_pairs(self.options, self.setting.steps), len(self.weights)
        self._history = np.empty((pairs, 2, size), self.weights.dtype)
        self._curvatures = np.empty(pairs)
        self._direction, self._last_gradient = self.zeros(), self.zeros()
        self._stored, self._scale = 0, 1.0
        self._length: float | None = None
        self._budget = evaluation_budget(self.options)
        self._root_size = math.sqrt(size)

    def state_bytes(self) -> int:
        return super().state_bytes() + int(self._history[: self._stored].nbytes)

    def step(self, here: Evaluation) -> None:
        options, direction, norm = self.options, self._direction, self.device.norm
        least_change, iterations = options["tolerance_change"], options["max_iter"]
        (loss, gradient), evaluations = here, 1
        for iteration in range(1, iterations + 1):
            if self._all_within(gradient, norm(gradient), options["tolerance_grad"]):
                return
            self._stored, self._scale, slope, reach = _next_direction(
                self._history,
                self._curvatures,
                self._stored,
                self._scale,
                self._length or 0.0,
                direction,
                self._last_gradient,
                gradient,
            )
            self._length = self._first_length(gradient) if self._length is None else self.lr
            if slope > -least_change:
                return
            last_loss = loss
            if options["line_search_fn"]:
                search = Search(self.oracle, self.weights, (loss, gradient), direction)
                found = search.strong_wolfe(self._length, self._budget - evaluations)
                self._length, loss, _, gradient = found
                evaluations += search.evaluations
            self.device.add(self.weights, self._length, direction)
            if iteration == iterations:
                return
            if not options["line_search_fn"]:
                loss, gradient = self.oracle.evaluate(self.weights)
                evaluations += 1
            if (
                evaluations >= self._budget
                or abs(loss - last_loss) < least_change
                or not self._length
                or self._all_within(direction, reach, least_change / self._length)
            ):
                return

    def _first_length(self, gradient: Array) -> float:
        total = float(np.abs(self.oracle.as_weights(gradient)).sum())
        return self.lr / max(total, 1.0)

    def _all_within(self, vector: Array, norm: float, limit: float) -> bool:
        """Whether no entry is above the limit. The norm nearly always settles that."""
        if not norm <= limit * self._root_size:
            return False
        return norm <= limit or bool(np.abs(self.oracle.as_weights(vector)).max() <= limit)


@compiled
def _next_direction(
    history: Array,
    curvatures: Array,
    stored: int,
    scale: float,
    length: float,
    direction: Array,
    last_gradient: Array,
    gradient: Array,
) -> tuple[int, float, float, float]:
    """Store the last move, and turn `direction` into the next by the two-loop recursion.

    `history` is a ring of moves and gradient changes. This returns the pairs ever stored, the
    initial matrix's scale, and the direction's slope and norm.
    """
    number, (ring, _, size) = gradient.dtype.type, history.shape
    step, curvature, squares = number(length), number(0), number(0)
    for j in range(size):
        change = gradient[j] - last_gradient[j]
        curvature += change * (step * direction[j])
        squares += change * change
    if curvature > LEAST_CURVATURE:
        slot = stored % ring
        for j in range(size):
            history[slot, 0, j] = step * direction[j]
            history[slot, 1, j] = gradient[j] - last_gradient[j]
        curvatures[slot], scale = 1 / curvature, float(curvature / squares)
        stored += 1
    for j in range(size):
        last_gradient[j] = gradient[j]
        direction[j] = -gradient[j]

    # Each sweep adds one pair's term and takes the next pair's product, so the two overlap.
    count, slot = min(stored, ring), stored % ring
    shares = np.empty(ring, gradient.dtype)
    if count:
        pending, factor = (slot or ring) - 1, number(0)
        for _ in range(count):
            slot, product = (slot or ring) - 1, number(0)
            for j in range(size):
                entry = direction[j] - factor * history[pending, 1, j]
                direction[j] = entry
                product += entry * history[slot, 0, j]
            factor = shares[slot] = number(product * curvatures[slot])
            pending = slot
        for j in range(size):
            direction[j] = (direction[j] - factor * history[pending, 1, j]) * number(scale)
        factor = number(0)
        for _ in range(count):
            product = number(0)
            for j in range(size):
                entry = direction[j] + factor * history[pending, 0, j]
                direction[j] = entry
                product += entry * history[slot, 1, j]
            factor = number(shares[slot] - product * curvatures[slot])
            pending, slot = slot, 0 if slot + 1 == ring else slot + 1
        for j in range(size):
            direction[j] += factor * history[pending, 0, j]

    slope, reach = number(0), 0.0
    for j in range(size):
        slope += gradient[j] * direction[j]
        reach += np.float64(direction[j]) * direction[j]
    return stored, scale, float(slope), math.sqrt(reach)
