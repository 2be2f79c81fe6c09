"""Newton's method, and BFGS with its whole matrix."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import get_blas_funcs

from optsweep_core.devices.base import Number
from optsweep_core.domain.components import OptimizerInfo
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.options import switch
from optsweep_core.domain.specs.grid import Method
from optsweep_core.linalg.arrays import Array
from optsweep_core.linalg.inverse import Inverse
from optsweep_core.models.base import Model
from optsweep_core.optimizers.base import Options, RunSettings, RunSize, Transform, UpdateRule
from optsweep_core.optimizers.state import State
from optsweep_core.optimizers.theory import Constants
from optsweep_core.optimizers.work import Evaluate
from optsweep_core.problems.base import Evaluation
from optsweep_core.problems.line_search import SEARCHES, LineSearch, Trial
from optsweep_core.problems.oracle import Oracle

_described = partial(OptimizerInfo, memory="O(d²)", default_lr=1.0, batches="never", tuned=True)


class _SecondOrder[S: State](UpdateRule[S]):
    keeps_to_host = True
    fixed_cost = False

    @classmethod
    def why_not(cls, transform: Transform, options: Options) -> str | None:
        if transform == "schedule" and options["line_search"]:
            return SEARCHES
        return super().why_not(transform, options)

    @abstractmethod
    def _search(self, search: LineSearch, rate: float) -> Trial: ...

    def _advance(
        self, state: State, here: Evaluation, direction: Array, rate: float
    ) -> Evaluation | None:
        """Move by the rate along the direction, or by what a search finds from there."""
        if not self.options["line_search"]:
            state.weights += rate * direction
            return None
        # No search can see a gain that is below the loss's rounding.
        if -(here[1] @ direction) <= np.finfo(direction.dtype).eps * abs(here[0]):
            return here
        found = self._search(LineSearch(self.oracle, state.weights, here, direction), rate)
        state.weights += found.step * direction
        return found.loss, found.gradient


@dataclass
class NewtonState(State):
    hessian: Inverse | None = None

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self.hessian = self.hessian and Inverse(*self.hessian)

    def size_in_bytes(self) -> int:
        return 0 if self.hessian is None else int(self.hessian.upper.nbytes)


class Newton(_SecondOrder[NewtonState]):
    """θ⁺ = θ − η(∇²f)⁺∇f. A constant Hessian is factorized, and counted, once."""

    info = _described(
        name="newton",
        family="second-order",
        description="The minimum-norm solution of Hessian × step = gradient",
        cost_per_step="1 pass, and d passes and O(d³) for each new Hessian",
        options={"line_search": switch(False, "Halve the step until the loss falls enough")},
    )
    uses_hessian = True

    @classmethod
    def stability_limit(cls, options: Options, constants: Constants) -> float | None:
        return None if options["line_search"] else 2.0

    @classmethod
    def check(cls, method: Method, model: type[Model], device: str) -> None:
        super().check(method, model, device)
        if not model.linear:
            cause = f"the Hessian of {model.name} may be indefinite, so Newton's step may climb"
            raise Invalid(cause, field="optimizer", fix=f"Use bfgs or lbfgs with {model.name}")

    def initial_state(self, weights: Array, rate: Number) -> NewtonState:
        return NewtonState(weights)

    def update(
        self, state: NewtonState, here: Evaluation, rate: Number, evaluate: Evaluate
    ) -> Evaluation | None:
        if state.hessian is None or not self.oracle.problem.quadratic:
            state.hessian = self.oracle.hessian(state.weights)
        direction = state.hessian.normal_solution(-here[1].astype(np.float64))
        return self._advance(state, here, direction.astype(state.weights.dtype), rate)

    def _search(self, search: LineSearch, rate: float) -> Trial:
        return search.backtrack(rate)


@dataclass
class SecantState(State):
    inverse: Array
    """H. Only its upper triangle is kept."""
    last_weights: Array
    last_gradient: Array
    has_curvature: bool = False
    """Whether any move has yet shown how the loss curves, and so given H its scale."""


class BFGS(_SecondOrder[SecantState]):
    """θ⁺ = θ − ηH∇f, where H takes each change of gradient to the move that caused it."""

    info = _described(
        name="bfgs",
        family="quasi-Newton",
        description="Newton's step with a matrix that meets the secant condition",
        cost_per_step="1 pass, more while searching, and O(d²)",
        options={"line_search": switch(True, "Search for a strong Wolfe step, from lr")},
    )
    rotation_invariant = True

    @classmethod
    def extra_vectors(cls, options: Options, size: RunSize) -> int:
        return size.parameters

    def __init__(self, oracle: Oracle, settings: RunSettings) -> None:
        super().__init__(oracle, settings)
        self._times, self._add_outer = get_blas_funcs(("symv", "syr2"), (oracle.problem.start,))

    def initial_state(self, weights: Array, rate: Number) -> SecantState:
        inverse = np.zeros((len(weights), len(weights)), weights.dtype, order="F")
        return SecantState(weights, inverse, np.zeros_like(weights), np.zeros_like(weights))

    def update(
        self, state: SecantState, here: Evaluation, rate: Number, evaluate: Evaluate
    ) -> Evaluation | None:
        loss, gradient = here
        if state.updates:
            self._learn(state, state.weights - state.last_weights, gradient - state.last_gradient)
        state.last_weights[:], state.last_gradient[:] = state.weights, gradient
        if state.has_curvature:
            return self._advance(state, here, self._times(-1.0, state.inverse, gradient), rate)
        # With no curvature yet, aim where the tangent reaches zero, which needs no unit.
        norm = self.device.norm(gradient)
        return (
            self._advance(state, here, gradient / norm * (-(abs(loss) or norm) / norm), rate)
            if norm
            else here
        )

    def _learn(self, state: SecantState, move: Array, change: Array) -> None:
        norm, precision = self.device.norm, np.finfo(move.dtype)
        length = norm(move)
        if length <= precision.eps * norm(state.weights):
            return
        # The update is the same for any multiple of the pair, and a unit move cannot underflow.
        move, change = move / length, change / length
        curvature, size = float(move @ change), norm(change)
        if not curvature > max(precision.eps * size, precision.tiny):
            return
        if not state.has_curvature:
            np.fill_diagonal(state.inverse, curvature / size / size)
            state.has_curvature = True
        change /= curvature
        image = self._times(1.0, state.inverse, change)
        other = move * ((1 / curvature + float(change @ image)) / 2) - image
        state.inverse = self._add_outer(1.0, move, other, a=state.inverse, overwrite_a=True)

    def _search(self, search: LineSearch, rate: float) -> Trial:
        return search.strong_wolfe(rate, narrowest=0.0)


FAMILY = (BFGS, Newton)
