"""What the training loop asks of an optimizer, and what the planner asks of its class.

An optimizer holds only what is constant over a run. All that changes is in the `State` that each
step is handed, and the rate arrives with each update.

The server reads the classes' facts, and has neither torch nor numba. So an optimizer's file names
the modules that need those in `__lazy_modules__`, and uses them only once a run begins.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple

from optsweep_core.datasets.streams import Stream
from optsweep_core.devices.base import Number, Vector
from optsweep_core.domain.components import OptimizerInfo
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.specs.grid import Method
from optsweep_core.models.base import Model
from optsweep_core.optimizers.state import State
from optsweep_core.optimizers.theory import Constants, descent_rate
from optsweep_core.optimizers.transforms import Recipe
from optsweep_core.optimizers.transforms.averaging import add_to_average
from optsweep_core.optimizers.transforms.clipping import clip
from optsweep_core.optimizers.transforms.schedules import Schedule
from optsweep_core.optimizers.work import Evaluate, StepPlan, rows_in
from optsweep_core.problems.base import UNUSED, Evaluation
from optsweep_core.problems.oracle import Oracle

Options = Mapping[str, Any]
Transform = Literal["schedule", "clipping", "averaging"]


@dataclass(frozen=True)
class RunSettings:
    """A run's method, with all that was left to `auto` resolved, apart from the rate."""

    options: Options
    beta: Number = None
    """The constant momentum, if the method has one."""
    batch_size: int | None = None
    steps: int = 1
    seed: int = 0
    recipe: Recipe = Recipe()  # noqa: RUF009 - it is frozen
    passes: float | None = None
    """With this budget, `steps` is only about how many there can be."""
    is_stack: bool = False
    """Whether it is that of several runs. A number in which they differ is then a column."""


class RunSize(NamedTuple):
    """What an optimizer's memory can depend on, beside its options."""

    steps: int
    n_samples: int
    parameters: int
    has_kernel: bool
    """Whether the model's row gradients can be kept as one slope each, by compiled code."""


class Optimizer[S: State](ABC):
    info: ClassVar[OptimizerInfo]
    rotation_invariant: ClassVar[bool] = False
    """Whether it may be given the problem in any orthonormal coordinates."""
    stackable: ClassVar[bool] = False
    """Whether one state can hold several runs. Their rates and numeric options are then columns."""
    shares_gradients: ClassVar[bool] = False
    """Whether runs that cannot be stacked still gain if their gradients are evaluated together."""
    keeps_to_host: ClassVar[bool] = False
    """Whether it branches on its numbers, and so keeps them on the host while a GPU evaluates."""
    uses_hessian: ClassVar[bool] = False
    fixed_cost: ClassVar[bool] = True
    """Whether its `step_plan` gives all its work, and no evaluation is made from moved weights."""
    treats_tensors_apart: ClassVar[bool] = False
    """Whether the shapes of the model's tensors matter to it."""
    preconditions: ClassVar[bool] = False
    """Whether it has a `preconditioner`."""
    replaceable: ClassVar[bool] = False
    """Whether a plug-in may take its name, as one could before it was built in."""
    palette_place: ClassVar[int | None] = None
    """For the study's methods, which keep their colours from one sweep to the next."""

    @classmethod
    def momentum(cls, options: Options, constants: Constants) -> float | None:
        return None

    @classmethod
    def auto_rate(cls, options: Options, constants: Constants) -> float:
        """What `lr: auto` means."""
        if cls.info.default_lr is not None:
            return cls.info.default_lr
        return descent_rate(constants, cls.momentum(options, constants) or 0.0)

    @classmethod
    def fits_its_rate(cls) -> bool:
        """Whether `auto_rate` looks at the problem, whose curvature may be dear to estimate."""
        return cls.info.default_lr is None

    @classmethod
    def stability_limit(cls, options: Options, constants: Constants) -> float | None:
        """The rate from which a full-batch run on a quadratic diverges, where theory has one."""
        edge = cls.edge(options, cls.momentum(options, constants))
        curvature = constants.smoothness + options.get("weight_decay", 0.0)
        return edge / curvature if edge and curvature and not cls.preconditions else None

    @classmethod
    def edge(cls, options: Options, beta: float | None) -> float | None:
        """The rate times the sharpness from which it diverges on a quadratic.

        If it `preconditions`, that is the preconditioned sharpness.
        """
        return None

    @classmethod
    def sharpness_limit(cls, options: Options, beta: float | None, rate: float) -> float | None:
        edge = cls.edge(options, beta)
        # Weight decay in the gradient adds to the curvature. `edge` allows for the other kind.
        shift = 0.0 if cls.preconditions else options.get("weight_decay") or 0.0
        return edge and edge / rate - shift

    @classmethod
    def why_not(cls, transform: Transform, options: Options) -> str | None:
        """The reason that such a part of a recipe has no meaning for it, if there is one."""
        if transform == "schedule" and not cls.info.takes_rate:
            return "it has no rate"
        if transform == "averaging" and cls.info.averages:
            return "its own average is what is scored"
        if transform == "clipping" and cls.info.batches != "optional":
            return "it compares gradients with earlier ones, and so needs them as they are"
        return None

    @classmethod
    def batch_rows(cls, batch_size: int | None, n_samples: int) -> int | None:
        """The rows in each of a run's batches, or None if it steps on the full gradient."""
        if cls.info.batches == "always":
            return min(batch_size or 1, n_samples)
        return None if batch_size is None or batch_size >= n_samples else batch_size

    @classmethod
    def passes_per_step(cls, options: Options) -> float:
        """The most that a step can take, apart from Hessians and from searches with no budget."""
        return 1

    @classmethod
    def extra_vectors(cls, options: Options, size: RunSize) -> int:
        """Vectors as long as the weights that it can hold, past the few that any method may."""
        return 0

    @classmethod
    def check(cls, method: Method, model: type[Model], device: str) -> None:
        """Raise `Invalid`, with the reason, if such a run cannot work."""
        info = cls.info
        if info.batches == "never" and method.batch_size is not None:
            raise Invalid(
                f"{info.name} compares successive gradients or needs exact ones, "
                "so takes no batches",
                field="batch_size",
                fix="Set it for the other optimizers alone, as in {name: sgd, batch_size: 32}",
            )
        if not info.takes_rate and (method.lr is not None or method.lr_scale != 1):
            fix = "Set it in the other optimizers' entries alone"
            raise Invalid(
                f"{info.name} has no rate", field="lr" if method.lr else "lr_scale", fix=fix
            )
        for name in info.required:
            if method.optimizer_options[name] is None:
                fix = f"Give {info.options[name].wanted().removesuffix(', or auto')} in its entry"
                raise Invalid(
                    f"{info.name} has no default for it", field=f"optimizer.{name}", fix=fix
                )
        if info.plugin and info.takes_rate and info.default_lr is None and method.lr is None:
            cause = f"{info.name} has no default rate for auto to take"
            raise Invalid(cause, field="lr", fix="Give one, such as lr: 0.01")
        if info.needs_hidden_matrices and not model.may_have_hidden_layers:
            cause = f"{info.name} acts on hidden layers' matrices, and {model.name} has none"
            raise Invalid(cause, field="optimizer", fix="Use a network, such as `model: mlp`")

    @classmethod
    def require_row_gradients(cls, model: type[Model], fix: str) -> None:
        if not model.describe().row_gradients:
            cause = (
                f"{cls.info.name} would take the gradient of one row at a time, which {model.name} "
                "is not known to have: it has batch norm, or brings its own data"
            )
            raise Invalid(cause, field="optimizer", fix=fix)

    def __init__(self, oracle: Oracle, settings: RunSettings) -> None:
        self.oracle, self.settings, self.options = oracle, settings, settings.options
        self.device = oracle.problem.device
        self.uses_evaluation = True
        """Whether a step uses the evaluation that it is handed, and so is charged for it."""
        self.shares_record = not (oracle.problem.has_modes or settings.recipe.averages)
        """Whether the trace's evaluation of a point is also the one that a step needs."""
        self.after_update: list[Callable[[S], None]] = []
        self.pause_at = math.inf
        """Compiled code makes many updates at once, but stops for `after_update` at this count."""
        if settings.recipe.averages:
            self.after_update.append(partial(add_to_average, settings.recipe, self.device))

    def step_plan(self) -> StepPlan:
        problem = self.oracle.problem
        return StepPlan.of(problem.n_samples, self.settings.batch_size, problem.smallest_batch)

    def total_updates(self) -> int:
        """Under a budget, a method with no `fixed_cost` may make fewer."""
        plan, passes = self.step_plan(), self.settings.passes
        if passes is None:
            return plan.updates * self.settings.steps
        return plan.updates_within(rows_in(passes, self.oracle.problem.n_samples))

    def count_updates(self, state: S, count: int = 1) -> None:
        state.updates += count
        for call in self.after_update:
            call(state)

    def updates_until_pause(self, state: S) -> float:
        return 1 if self.settings.recipe.averages else self.pause_at - state.updates

    def start(self, weights: Vector, rate: Number) -> S:
        """The state before the first step. It takes over `weights`, which steps then change."""
        state = self.initial_state(weights, rate)
        if self.settings.batch_size is not None:
            state.sampler = Stream.BATCHES.generator(self.settings.seed)
        if self.settings.recipe.averages:
            state.average = self.device.xp.asarray(weights, copy=True)
        return state

    @abstractmethod
    def initial_state(self, weights: Vector, rate: Number) -> S:
        """`rate` is the run's nominal one, which some of torch's classes build their state from."""

    @abstractmethod
    def step(self, state: S, here: Evaluation, schedule: Schedule) -> Evaluation | None:
        """Move on from the point whose evaluation is `here`. With batches, a step is an epoch.

        A step that has already evaluated the point where it ends, and been charged, returns that
        evaluation, so that the loop need not repeat it.
        """

    def scored_point(self, state: S) -> Vector:
        """The point by which the method is judged if it stops now. Asking changes nothing."""
        return state.weights if state.average is None else state.average

    def preconditioner(self, state: S) -> Vector:
        """The divisor of each weight's step. It is None before the first update."""
        return None


class UpdateRule[S: State](Optimizer[S]):
    """A method that makes one update from the full gradient, or one from each batch's."""

    evaluates_by_itself: ClassVar[bool] = False
    """Whether an update ignores `here`, and makes its own evaluations, as at a look-ahead point."""

    def __init__(self, oracle: Oracle, settings: RunSettings) -> None:
        super().__init__(oracle, settings)
        self.uses_evaluation = settings.batch_size is None and not self.evaluates_by_itself
        self._clip_norm = settings.recipe.clip_norm
        self._evaluate_all = Evaluate(oracle, None, 1, self._clip_norm)

    @abstractmethod
    def update(
        self, state: S, here: Evaluation, rate: Number, evaluate: Evaluate
    ) -> Evaluation | None:
        """`here` is the evaluation at the weights, and `evaluate` gives others on the same rows."""

    def step(self, state: S, here: Evaluation, schedule: Schedule) -> Evaluation | None:
        if self.settings.batch_size is not None:
            self.epoch(state, schedule, self.settings.batch_size, state.enter_step())
            state.step_start = None
            return None
        if self._clip_norm and here is not UNUSED:
            clip(here, self._clip_norm, self.device)
        arrived = self.update(state, here, schedule(state.updates), self._evaluate_all)
        self.count_updates(state)
        return arrived

    def epoch(self, state: S, schedule: Schedule, size: int, done: int) -> None:
        """An update for each batch of a fresh shuffle, apart from the first `done`."""
        assert state.sampler is not None
        order = self.device.put(state.sampler.permutation(self.oracle.problem.n_samples))
        for first in range(done * size, self.step_plan().rows, size):
            self.update_on(state, order[first : first + size], size, schedule)

    def update_on(self, state: S, chosen: Vector, size: int, schedule: Schedule) -> None:
        """One update on the chosen rows, or on all if they are None."""
        evaluate = Evaluate(self.oracle, chosen, size, self._clip_norm)
        here = UNUSED if self.evaluates_by_itself else evaluate(state.weights)
        self.update(state, here, schedule(state.updates), evaluate)
        self.count_updates(state)
