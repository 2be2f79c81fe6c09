"""Newton's method, and BFGS with its whole matrix."""

from abc import abstractmethod

import numpy as np
from scipy.linalg import get_blas_funcs

from optsweep_core.data.arrays import Array
from optsweep_core.data.inverse import Inverse
from optsweep_core.training.optimizers.base import Optimizer
from optsweep_core.training.optimizers.line_search import Search, Trial
from optsweep_core.training.problems.base import Evaluation


class _Curved(Optimizer):
    keeps_to_host = True

    @abstractmethod
    def _search(self, search: Search) -> Trial: ...

    def _advance(self, here: Evaluation, direction: Array) -> Evaluation | None:
        """Move by lr along the direction, or by what a search finds from there."""
        if not self.options["line_search"]:
            self.weights += self.lr * direction
            return None
        # No search can see a gain that is below the loss's rounding.
        if -(here[1] @ direction) <= np.finfo(direction.dtype).eps * here[0]:
            return here
        found = self._search(Search(self.oracle, self.weights, here, direction))
        self.weights += found.step * direction
        return found.loss, found.gradient


class Newton(_Curved):
    """θ⁺ = θ − η(∇²f)⁺∇f. A constant Hessian is factorized, and counted, once."""

    def prepare(self) -> None:
        self._hessian: Inverse | None = None

    def state_bytes(self) -> int:
        return 0 if self._hessian is None else int(self._hessian.upper.nbytes)

    def step(self, here: Evaluation) -> Evaluation | None:
        if self._hessian is None or not self.oracle.problem.quadratic:
            self._hessian = self.oracle.hessian(self.weights)
        direction = self._hessian.normal_solution(-here[1].astype(np.float64))
        return self._advance(here, direction.astype(self.weights.dtype))

    def _search(self, search: Search) -> Trial:
        return search.backtrack(self.lr)


class BFGS(_Curved):
    """θ⁺ = θ − ηH∇f, where H takes each change of gradient to the move that caused it."""

    rotation_invariant = True

    def prepare(self) -> None:
        size = len(self.weights)
        self.inverse = np.zeros((size, size), self.weights.dtype, order="F")
        """H. Only its upper triangle is kept."""
        self.state.append(self.inverse)
        self._last_weights, self._last_gradient = self.zeros(), self.zeros()
        self._times, self._add_outer = get_blas_funcs(("symv", "syr2"), (self.inverse,))
        self._started = self._scaled = False

    def step(self, here: Evaluation) -> Evaluation | None:
        loss, gradient = here
        if self._started:
            self._learn(self.weights - self._last_weights, gradient - self._last_gradient)
        self._started, self._last_weights[:], self._last_gradient[:] = True, self.weights, gradient
        if self._scaled:
            return self._advance(here, self._times(-1.0, self.inverse, gradient))
        # With no curvature yet, aim where the tangent reaches zero, which needs no unit.
        norm = self.device.norm(gradient)
        return self._advance(here, gradient / norm * (-loss / norm)) if norm else here

    def _learn(self, move: Array, change: Array) -> None:
        norm, precision = self.device.norm, np.finfo(move.dtype)
        length = norm(move)
        if length <= precision.eps * norm(self.weights):
            return
        # The update is the same for any multiple of the pair, and a unit move cannot underflow.
        move, change = move / length, change / length
        curvature, size = float(move @ change), norm(change)
        if not curvature > max(precision.eps * size, precision.tiny):
            return
        if not self._scaled:
            np.fill_diagonal(self.inverse, curvature / size / size)
            self._scaled = True
        change /= curvature
        image = self._times(1.0, self.inverse, change)
        other = move * ((1 / curvature + float(change @ image)) / 2) - image
        self._add_outer(1.0, move, other, a=self.inverse, overwrite_a=True)

    def _search(self, search: Search) -> Trial:
        return search.strong_wolfe(self.lr, narrowest=0.0)
