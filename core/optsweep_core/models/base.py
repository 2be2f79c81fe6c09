"""What a model tells the rest of the product about itself.

The server reads models' facts, and has neither torch nor numba. So a model's file names the
modules that need those in `__lazy_modules__`, and uses them only once a problem is built.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from optsweep_core.datasets.data import Data
from optsweep_core.datasets.design import Rows
from optsweep_core.datasets.quadratic import Curvature
from optsweep_core.datasets.splits import Split
from optsweep_core.datasets.synthetic import Targets
from optsweep_core.devices.base import Device, Vector
from optsweep_core.devices.cpu import CPU
from optsweep_core.domain.components import ModelInfo
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.options import option_rules
from optsweep_core.domain.service.datasets import Dataset
from optsweep_core.domain.values import Scalar
from optsweep_core.linalg.arrays import Array
from optsweep_core.problems.base import Objective, Optimum
from optsweep_core.problems.linear import Kernel, LinearProblem


@dataclass(frozen=True)
class ProblemOptions:
    """All that a model learns of a run, beside its data and its own options."""

    l2: float
    init_scale: float
    dtype: str
    seed: int | None
    """None unless the model has a `random_start`, so that seeds can share a problem."""
    device: Device = CPU
    batch_size: int | None = None
    split: Split | None = None
    """These two are only given to a model that is built for each run, and has rows of its own."""


class Size(NamedTuple):
    """What a model's memory can depend on, beside its options."""

    n_samples: int
    n_features: int
    n_classes: int
    intercept: bool


Scorer = Callable[[Vector], dict[str, float]]
"""Gives some metrics by name, from the model's weights on its device. It leaves them unchanged."""


@dataclass(frozen=True)
class HeldOut:
    """A `Scorer` for the loss on some splits, and the accuracy on some."""

    scored: Mapping[str, Objective]
    classified: Mapping[str, Objective]

    def __call__(self, point: Vector) -> dict[str, float]:
        return self._named([float(one.evaluate(point)[0]) for one in self.scored.values()], point)

    def of_each(self, points: Vector) -> list[dict[str, float]]:
        """For a row of weights for each run."""
        losses = zip(
            *(one.evaluate(points)[0].tolist() for one in self.scored.values()), strict=True
        )
        return list(map(self._named, losses, points))

    def _named(self, losses: Sequence[float], point: Vector) -> dict[str, float]:
        found = {f"{name}_loss": loss for name, loss in zip(self.scored, losses, strict=True)}
        return found | {
            f"{name}_accuracy": one.accuracy(point) for name, one in self.classified.items()
        }


class Reference(NamedTuple):
    """What is known of a problem before any run, and what runs are judged by."""

    optimum: Optimum | None = None
    curvature: Curvature | None = None
    """Of a Hessian that bounds the loss's everywhere."""
    baseline_loss: float | None = None
    """With no optimum to go by: the loss of the best constant prediction."""
    note: str | None = None
    """Why there is no optimum, where a reader would expect one."""


@dataclass(frozen=True)
class Model(ABC):
    """A subclass's fields, declared with `option`, are the options of its entry in a spec."""

    name: ClassVar[str]
    description: ClassVar[str]
    targets: ClassVar[Targets] = Targets()
    linear: ClassVar[bool] = False
    """Whether it is convex in one score a row. Its Hessian can then be factorized."""
    quadratic: ClassVar[bool] = False
    """Whether its loss is that of least squares. Theory and the reduced engine then apply."""
    kernel: ClassVar[Kernel | None] = None
    """Which of the compiled losses it is, if any."""
    random_start: ClassVar[bool] = False
    starts_at_zero: ClassVar[bool] = True
    may_have_hidden_layers: ClassVar[bool] = False
    has_biases: ClassVar[bool] = False
    """Whether it fits an intercept by itself, and so needs no column of ones."""
    takes_network_factors: ClassVar[bool] = False
    runs_users_code: ClassVar[bool] = False
    """Whether its problem may hold state, and so is built afresh for each run."""

    @classmethod
    def with_options(cls, options: Mapping[str, Scalar]) -> Self:
        return cls(**options)

    @classmethod
    def describe(cls) -> ModelInfo:
        return ModelInfo(
            name=cls.name,
            description=cls.description,
            options=option_rules(cls),
            classifier=cls.targets.classes,
            takes_network_factors=cls.takes_network_factors,
        )

    @classmethod
    def check_dataset(cls, dataset: Dataset) -> None:
        """Raise `Invalid` if the model cannot be fit to this data set."""
        name = shown(dataset.name)
        if dataset.n_entries is not None and not cls.linear:
            cause = f"{name} is sparse, which only a linear model takes"
            raise Invalid(cause, field="model", fix="Use one, or upload it with storage=dense")
        if cls.targets.classes and dataset.n_classes is None:
            raise Invalid(
                f"{cls.name} needs classes, but the target of {name} is neither two values, "
                "nor text, nor whole numbers that repeat",
                field="model",
                fix="Upload it with a column of classes as its target, or if this target is an "
                "amount, use a regression",
            )
        if not cls.targets.classes and len(dataset.class_names) > 2:
            cause = (
                f"the target of {name} names classes, whose numbers are not amounts to regress on"
            )
            raise Invalid(cause, field="model", fix="Use a classifier, such as `model: logistic`")

    @abstractmethod
    def parameter_count(self, size: Size) -> int: ...

    def working_numbers(self, size: Size, device: str) -> int:
        """How many numbers an evaluation holds at once, beside the rows and a few for each row."""
        return 0

    def start(self, data: Data, options: ProblemOptions) -> Array:
        size = Size(data.n_samples, data.n_features, data.n_classes, data.intercept)
        return np.zeros(self.parameter_count(size), options.dtype)

    def rows(self, data: Data, dtype: str, device: Device = CPU) -> Rows:
        return data.rows(self.targets, dtype, data.intercept and not self.has_biases, device)

    @abstractmethod
    def problem(self, data: Data, options: ProblemOptions) -> Objective: ...

    def reduced_problem(
        self, data: Data, options: ProblemOptions, any_coordinates: bool
    ) -> Objective:
        """The same loss without the rows. Only a `quadratic` model has one."""
        raise NotImplementedError

    def reference(self, data: Data, options: ProblemOptions) -> Reference:
        return Reference()

    def reference_of(self, problem: Objective) -> Reference:
        """In place of `reference`, for a model that `runs_users_code`."""
        raise NotImplementedError

    def scorer(
        self, data: Data, options: ProblemOptions, problem: Callable[[], Objective]
    ) -> Scorer | None:
        """What is recorded on held-out rows: the loss without its penalty, and any accuracy.

        `problem` gives the training problem, which is not built unless it is asked for.
        """
        if not data.held_out:
            return None
        plain = replace(options, l2=0.0)
        parts = {split: self.problem(rows, plain) for split, rows in data.held_out.items()}
        classified = {"train": problem()} | parts if self.targets.classes else {}
        return HeldOut(parts, classified)

    def note(self, reference: Reference, final_loss: float) -> str | None:
        """A sentence that a reader of this run's result should see."""
        return reference.note


@dataclass(frozen=True)
class LinearModel(Model):
    """A model that is a convex loss of one score a row. See `RowLoss` for what it must give."""

    linear = True
    largest_curvature: ClassVar[float]

    @abstractmethod
    def loss_and_slopes(
        self, xp: Any, scores: Vector, targets: Vector
    ) -> tuple[Vector, Vector]: ...

    @abstractmethod
    def curvatures(self, xp: Any, scores: Vector, targets: Vector) -> Vector: ...

    def parameter_count(self, size: Size) -> int:
        return size.n_features + size.intercept

    def problem(self, data: Data, options: ProblemOptions) -> LinearProblem:
        rows = self.rows(data, options.dtype, options.device)
        start, penalty = self.start(data, options), data.penalty(options.l2)
        return LinearProblem(
            self, options.device, rows, start, penalty, data.n_samples, data.intercept
        )

    def reference(self, data: Data, options: ProblemOptions) -> Reference:
        return Reference(curvature=bounding_curvature(data, options.l2, self.largest_curvature))

    def exact_problem(self, data: Data, options: ProblemOptions) -> LinearProblem:
        """The same rows on the host, under float64 weights, to solve for an optimum."""
        problem = self.problem(data, replace(options, device=CPU))
        problem.start = problem.start.astype(np.float64)
        if problem.penalty is not None:
            problem.penalty = options.l2 * (problem.penalty > 0)
        return problem


def bounding_curvature(data: Data, l2: float, largest_curvature: float) -> Curvature:
    """A linear model's Hessian is at most a multiple of least squares', whose rows have 2."""
    scale = largest_curvature / 2
    found = data.curvature(l2 / scale)
    assert found is not None
    largest, smallest, rank, size = found
    return Curvature(largest * scale, smallest * scale, rank, size)
