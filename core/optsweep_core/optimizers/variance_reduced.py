"""Methods whose gradient noise vanishes at the optimum, so that a constant step converges.

Each is defined by its `Estimator`. A model with a kernel carries that out in compiled code, on one
slope a row. Any other carries it out here, on whole gradients.

Rows are drawn with replacement, as the proofs assume: SAG can diverge on shuffles.
"""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from optsweep_core.devices.base import Number
from optsweep_core.domain.components import OptimizerInfo
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.specs.grid import Method
from optsweep_core.domain.values import Rule
from optsweep_core.linalg.arrays import Array, blocks
from optsweep_core.models.base import Model
from optsweep_core.optimizers.base import Optimizer, Options, RunSettings, RunSize, Transform
from optsweep_core.optimizers.row_steps import Estimator, RowSteps
from optsweep_core.optimizers.state import State
from optsweep_core.optimizers.theory import Constants
from optsweep_core.optimizers.transforms.schedules import Schedule
from optsweep_core.optimizers.work import StepPlan
from optsweep_core.problems.base import Evaluation
from optsweep_core.problems.oracle import Oracle

DRAWN_AT_ONCE = 2**16

_described = partial(
    OptimizerInfo,
    family="variance-reduced",
    memory="O(n + d); O(nd) for a network",
    cost_per_step="1 pass",
    batches="always",
    tuned=True,
)


@dataclass
class MemoryState(State):
    memory: Array
    """The table of rows' gradients or slopes, or else the anchor."""
    mean: Array
    """The mean of the remembered gradients."""


class _VarianceReduced(Optimizer[MemoryState]):
    estimator: ClassVar[Estimator]
    auto_step: ClassVar[float]
    """The automatic rate, as a multiple of 1/L_max."""

    @classmethod
    def auto_rate(cls, options: Options, constants: Constants) -> float:
        if not constants.give_a_rate:
            return 1.0
        return cls.auto_step / (constants.row_smoothness or constants.smoothness)

    @classmethod
    def extra_vectors(cls, options: Options, size: RunSize) -> int:
        return size.n_samples if cls.estimator.tabled and not size.has_kernel else 0

    @classmethod
    def check(cls, method: Method, model: type[Model], device: str) -> None:
        if device == "cuda":
            raise Invalid(
                f"{cls.info.name} updates after every row, "
                "which leaves a GPU nothing to do in parallel",
                field="device",
                fix="Run it on the cpu",
            )
        if cls.estimator.tabled:
            cls.require_row_gradients(model, "Use svrg with a batch_size of 2 or more")
        elif (method.batch_size or 1) == 1:
            cls.require_row_gradients(model, "Give it a batch_size of 2 or more")

    def __init__(self, oracle: Oracle, settings: RunSettings) -> None:
        super().__init__(oracle, settings)
        assert settings.batch_size is not None
        self._n, self._size = oracle.problem.n_samples, settings.batch_size
        self._row_steps = RowSteps.where_compiled(self, self.estimator, self._size)
        self.uses_evaluation = self.estimator.anchored

    def initial_state(self, weights: Array, rate: Number) -> MemoryState:
        shape = weights.shape
        if self.estimator.tabled:
            shape = (
                (self._n * self._row_steps.outputs,)
                if self._row_steps
                else (*weights.shape[:-1], self._n, shape[-1])
            )
        return MemoryState(weights, np.zeros(shape, weights.dtype), np.zeros_like(weights))

    def step(self, state: MemoryState, here: Evaluation, schedule: Schedule) -> None:
        self._take_rows(state, self.step_plan().rows, schedule, state.enter_step())

    def _take_rows(self, state: MemoryState, count: int, schedule: Schedule, done: int) -> None:
        """Draw so many rows, and make an update for each batch of them but the first `done`."""
        assert state.sampler is not None
        for part in blocks(count, self._size * max(1, DRAWN_AT_ONCE // self._size)):
            chosen = state.sampler.integers(self._n, size=part.stop - part.start)
            chosen = chosen[max(done * self._size - part.start, 0) :]
            if self._row_steps is not None:
                self._row_steps.take(state, chosen, schedule, state.memory, state.mean)
                continue
            for batch in blocks(len(chosen), self._size):
                direction = self._direction(state, chosen[batch])
                state.weights -= schedule(state.updates) * direction
                self.count_updates(state)
        state.step_start = None

    def _direction(self, state: MemoryState, batch: Array) -> Array:
        """mean + (fresh − remembered), where each row counts 1/size even in a short batch."""
        evaluate, size = self.oracle.evaluate_batch, self._size
        direction = state.mean * (len(batch) / size)
        if self.estimator.anchored:
            direction += evaluate(state.weights, batch, size)[1]
            direction -= evaluate(state.memory, batch, size)[1]
            return direction
        # The penalty's gradient is exact, and so is never remembered.
        penalty = self.oracle.problem.penalty
        pull = 0.0 if penalty is None else penalty * state.weights
        direction += pull * (len(batch) / size)
        rows, repeats = np.unique(batch, return_counts=True)
        # A row is evaluated alone and once, but the work is counted as that of one whole batch.
        self.oracle.charge_batches(len(batch) - len(rows), 1 - len(rows))
        for k, (row, times) in enumerate(zip(rows, repeats.tolist(), strict=True)):
            fresh = evaluate(state.weights, rows[k : k + 1], 1)[1] - pull
            change = fresh - state.memory[..., row, :]
            state.memory[..., row, :] = fresh
            state.mean += change / self._n
            direction += change * (times / size if self.estimator.unbiased else 1 / self._n)
        return direction


class SAG(_VarianceReduced):
    """Refresh storedᵢ, then θ⁺ = θ − η·mean of stored (Le Roux, Schmidt and Bach, 2012)."""

    info = _described(
        name="sag", description="Steps along the mean of the latest gradient of every row"
    )
    estimator = Estimator(tabled=True, unbiased=False)
    auto_step = 1.0


class SAGA(_VarianceReduced):
    """θ⁺ = θ − η(∇fᵢ(θ) − storedᵢ + mean of stored) (Defazio, Bach and Lacoste-Julien, 2014)."""

    info = _described(
        name="saga", description="Corrects a row's gradient by its stored one, which leaves no bias"
    )
    estimator = Estimator(tabled=True)
    auto_step = 1 / 3


class SVRG(_VarianceReduced):
    """θ⁺ = θ − η(∇fᵢ(θ) − ∇fᵢ(a) + ∇f(a)), for an anchor a (Johnson and Zhang, 2013)."""

    info = _described(
        name="svrg",
        description="Corrects a row's gradient by its gradient at an anchor",
        memory="O(d)",
        cost_per_step="1 + 2 × inner_epochs passes",
        options={
            "inner_epochs": Rule(
                type="float",
                default=2.0,
                description="Rows drawn between anchors, as a multiple of n",
                gt=0,
                le=1000,
            ),
            "anchor": Rule(
                type="word",
                default="last",
                description="Which inner iterate becomes the next anchor",
                choices=("last", "random"),
            ),
        },
    )
    estimator = Estimator(anchored=True)
    auto_step = 0.1

    @classmethod
    def passes_per_step(cls, options: Options) -> float:
        return 1 + 2 * float(options["inner_epochs"])

    @classmethod
    def why_not(cls, transform: Transform, options: Options) -> str | None:
        if transform == "schedule" and options["anchor"] == "random":
            return "with a random anchor, its count of updates is not known beforehand"
        return super().why_not(transform, options)

    def step_plan(self) -> StepPlan:
        rows = max(1, round(self.options["inner_epochs"] * self._n))
        inner = StepPlan.of(rows, self._size, self.oracle.problem.smallest_batch)
        return inner._replace(readings=2, first_rows=self._n)

    def step(self, state: MemoryState, here: Evaluation, schedule: Schedule) -> None:
        assert state.sampler is not None
        if not (done := state.enter_step()):
            state.memory[:], state.mean[:] = state.weights, here[1]
            if self._row_steps is not None:
                # The kernel adds the penalty's exact gradient by itself.
                state.mean -= self._row_steps.penalty * state.memory
        count = self.step_plan().rows
        if self.options["anchor"] == "random":
            # Iterates after the chosen one would be thrown away, so they are never made.
            count = min(count, self._size * int(state.sampler.integers(count) // self._size + 1))
        self._take_rows(state, count, schedule, done)


FAMILY = (SAG, SAGA, SVRG)
