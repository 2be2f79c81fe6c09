"""What a model tells the rest of the product about itself.

The server reads models' facts, and has neither torch nor numba. So a model's file names the
modules that need those in `__lazy_modules__`, and uses them only once a problem is built.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from optsweep_core.datasets.design import Rows
from optsweep_core.datasets.quadratic import Curvature
from optsweep_core.datasets.store import Data, Targets
from optsweep_core.devices.base import Device, Number, Vector
from optsweep_core.devices.cpu import CPU
from optsweep_core.domain.components import ModelInfo
from optsweep_core.domain.options import option_rules
from optsweep_core.domain.service.datasets import Dataset
from optsweep_core.linalg.arrays import Array
from optsweep_core.problems.base import Optimum, Problem, RowProblem
from optsweep_core.problems.linear import Kernel, LinearProblem


@dataclass(frozen=True)
class ProblemOptions:
    """All that a model learns of a run, beside its data and its own options."""

    l2: float
    dtype: str
    seed: int | None
    """None unless the model has a `random_start`, so that seeds can share a problem."""
    device: Device = CPU


class Reference(NamedTuple):
    """What is known of a problem before any run, and what runs are judged by."""

    optimum: Optimum | None = None
    curvature: Curvature | None = None
    """Of a Hessian that bounds the loss's everywhere."""
    baseline_loss: float | None = None
    """With no optimum to go by: the loss of the best constant prediction."""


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
    has_biases: ClassVar[bool] = False
    """Whether it fits an intercept by itself, and so needs no column of ones."""
    takes_network_factors: ClassVar[bool] = False

    @classmethod
    def describe(cls) -> ModelInfo:
        return ModelInfo(
            name=cls.name,
            description=cls.description,
            options=option_rules(cls),
            takes_network_factors=cls.takes_network_factors,
        )

    @classmethod
    def check_dataset(cls, dataset: Dataset) -> None:
        """Raise `Invalid` if the model cannot be fit to this data set."""
        return

    @abstractmethod
    def parameter_count(self, n_features: int, intercept: bool) -> int: ...

    def working_numbers(self, n_samples: int, n_features: int, device: str) -> int:
        """How many numbers an evaluation holds at once, beside the rows and a few for each row."""
        return 0

    def start(self, data: Data, options: ProblemOptions) -> Array:
        return np.zeros(self.parameter_count(data.n_features, data.intercept), options.dtype)

    def rows(self, data: Data, dtype: str, device: Device = CPU) -> Rows:
        return data.rows(self.targets, dtype, data.intercept and not self.has_biases, device)

    @abstractmethod
    def problem(self, data: Data, options: ProblemOptions) -> RowProblem: ...

    def reduced_problem(
        self, data: Data, options: ProblemOptions, any_coordinates: bool
    ) -> Problem:
        """The same loss without the rows. Only a `quadratic` model has one."""
        raise NotImplementedError

    def reference(self, data: Data, options: ProblemOptions) -> Reference:
        return Reference()

    def note(self, reference: Reference, final_loss: float) -> str | None:
        """A sentence that a reader of this run's result should see."""
        return None


@dataclass(frozen=True)
class LinearModel(Model):
    """A model that is a convex loss of one score a row. See `RowLoss` for what it must give."""

    linear = True
    largest_curvature: ClassVar[float]

    @abstractmethod
    def loss_and_slopes(
        self, xp: Any, scores: Vector, targets: Vector
    ) -> tuple[Number, Vector]: ...

    @abstractmethod
    def curvatures(self, xp: Any, scores: Vector, targets: Vector) -> Vector: ...

    def parameter_count(self, n_features: int, intercept: bool) -> int:
        return n_features + intercept

    def problem(self, data: Data, options: ProblemOptions) -> LinearProblem:
        rows = self.rows(data, options.dtype, options.device)
        start, penalty = self.start(data, options), data.design.penalty(options.l2)
        return LinearProblem(self, options.device, rows, start, penalty, data.n_samples)

    @property
    def hessian_scale(self) -> float:
        """The Hessian is at most this multiple of that of least squares, whose curvature is 2."""
        return self.largest_curvature / 2

    def reference(self, data: Data, options: ProblemOptions) -> Reference:
        scale = self.hessian_scale
        largest, smallest, rank, size = data.quadratic(options.l2 / scale).curvature
        return Reference(curvature=Curvature(largest * scale, smallest * scale, rank, size))
