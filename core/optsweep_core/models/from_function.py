"""Makes a model of a function that `optsweep.model` has marked, be it a user's or built in."""

__lazy_modules__ = [
    "torch",
    "optsweep_core.problems.autograd",
    "optsweep_core.problems.torch_modules",
    "optsweep_core.problems.torch_rows",
]

import inspect
import math
import random
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import CodeType
from typing import Any, ClassVar, Self

import numpy as np
import torch

from optsweep_core.datasets.data import Data
from optsweep_core.datasets.labels import linear_labels
from optsweep_core.datasets.synthetic import Targets
from optsweep_core.devices.cpu import CPU, torch_on_one_thread
from optsweep_core.domain.authoring import MARK, Problem
from optsweep_core.domain.components import ModelInfo
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.options import rule_for
from optsweep_core.domain.values import WORD, Rule, Scalar
from optsweep_core.models.base import Model, ProblemOptions, Reference, Scorer, Size
from optsweep_core.problems.autograd import AutogradProblem
from optsweep_core.problems.base import Objective, Optimum
from optsweep_core.problems.numpy_function import NumpyProblem
from optsweep_core.problems.torch_modules import has_batch_norm
from optsweep_core.problems.torch_rows import TorchRows
from optsweep_core.problems.users_code import UsersProblem

RULE_TYPES: dict[type, Any] = {bool: "bool", int: "int", float: "float", str: "word"}
SPLITS = ("train", "validation", "test")


class DataInfo:
    """What a model's function learns of the sweep's training rows."""

    def __init__(self, n_samples: int, n_features: int, n_classes: int | None) -> None:
        self.n_samples, self.n_features, self._n_classes = n_samples, n_features, n_classes

    @property
    def n_classes(self) -> int:
        if self._n_classes is None:
            fix = "Mark it with `@optsweep.model(classes=True)`"
            raise Invalid("it reads data.n_classes, but was not taken for a classifier", fix=fix)
        return self._n_classes


@dataclass(frozen=True)
class FunctionModel(Model):
    """The server has only `info`. A worker also has the function."""

    info: ClassVar[ModelInfo]
    function: ClassVar[Callable[..., Any]]
    random_start = has_biases = runs_users_code = may_have_hidden_layers = True
    starts_at_zero = False

    values: tuple[tuple[str, Scalar], ...] = ()
    """The options. They are no fields of their own, since they may have any name."""

    @classmethod
    def with_options(cls, options: Mapping[str, Scalar]) -> Self:
        return cls(tuple(options.items()))

    @classmethod
    def describe(cls) -> ModelInfo:
        return cls.info

    def parameter_count(self, size: Size) -> int:
        """It is not known before the function has run, so a slot's memory watch is the guard."""
        return 0

    def problem(self, data: Data, options: ProblemOptions) -> UsersProblem:
        n_classes = data.n_classes if self.info.classifier else None
        written = self.call(DataInfo(data.n_samples, data.n_features, n_classes), options.seed or 0)
        built: UsersProblem
        if written.gradient is None:
            splits = self._splits(written, data, options)
            built = AutogradProblem(
                written, splits, options.device, options.dtype, options.l2, options.batch_size
            )
        elif (
            self.info.uses_data
            or options.split
            or any(getattr(written, s) is not None for s in SPLITS)
        ):
            fix = "Let the function keep its own data, and hold out no rows"
            raise Invalid("a NumPy function takes no rows", fix=fix)
        else:
            built = NumpyProblem(written, options.device, options.dtype, options.l2)
        # The optimum that was given is that of the loss without a penalty.
        built.optimal_loss = None if options.l2 else written.optimal_loss
        built.has_scores = bool(written.metrics or data.held_out or options.split) or any(
            part is not None for part in (written.validation, written.test)
        )
        return built

    def call(self, data: DataInfo, seed: int) -> Problem:
        """Run the function under the seed, and check what it returns."""
        random.seed(seed)
        np.random.seed(seed % 2**32)
        # A NumPy function's file has not loaded torch, and need not wait for it.
        if "torch" in sys.modules or not self.info.plugin:
            torch.manual_seed(seed)
        given = {name: value for name, value in self.values if value is not None}
        written = type(self).function(**given, **({"data": data} if self.info.uses_data else {}))
        if not isinstance(written, Problem):
            raise Invalid(f"it returned {shown(written)}", fix="Return an optsweep.Problem")
        if (written.model is None) == (written.start is None):
            raise Invalid("its Problem needs either `model` or `start`", fix="Give one of the two")
        if written.model is not None and (
            written.gradient or not isinstance(written.model, torch.nn.Module)
        ):
            fix = "For a plain function, give `start` in its place"
            raise Invalid("its `model` must be a torch.nn.Module, with no `gradient`", fix=fix)
        for name in written.metrics:
            if name == "loss" or not (isinstance(name, str) and WORD.fullmatch(name)):
                fix = "Use a single word other than loss"
                raise Invalid(f"it has a metric named {shown(name)}", fix=fix)
        if written.optimal_loss is not None and not math.isfinite(written.optimal_loss):
            raise Invalid("its optimal_loss is not finite", fix="Leave it out")
        return written

    def _splits(self, written: Problem, data: Data, options: ProblemOptions) -> dict[str, Any]:
        if options.device is CPU:
            torch_on_one_thread()
        given = {name: part for name in SPLITS if (part := getattr(written, name)) is not None}
        if self.info.uses_data:
            if given:
                fix = "Remove one of the two"
                raise Invalid(
                    f"it takes the sweep's `data`, and has its own `{next(iter(given))}`", fix=fix
                )
            for name, part in ({"train": data} | data.held_out).items():
                rows = self.rows(part, options.dtype, options.device)
                y = torch.as_tensor(rows.y)
                given[name] = rows.x, y.long() if self.info.classifier else y
        if "train" not in given and (given or options.split):
            raise Invalid("it has no `train` rows to hold any out beside", fix="Give it some")
        place, dtype = torch.device(options.device.place), getattr(torch, options.dtype)
        splits = {name: TorchRows(part, name, place, dtype) for name, part in given.items()}
        if options.split and not self.info.uses_data:
            whole = splits.pop("train")
            for name, chosen in options.split.rows(whole.count, whole.classes()).items():
                if name in splits:
                    raise Invalid(
                        f"it has its own `{name}` rows", fix=f"Remove `{name}` from the spec"
                    )
                splits[name] = whole.subset(chosen)
        return splits

    def reference_of(self, problem: Objective) -> Reference:
        assert isinstance(problem, UsersProblem)
        known = problem.optimal_loss
        return Reference(None if known is None else Optimum(None, float(known)))

    def scorer(
        self, data: Data, options: ProblemOptions, problem: Callable[[], Objective]
    ) -> Scorer | None:
        built = problem()
        assert isinstance(built, UsersProblem)
        return built.scores if built.has_scores else None

    def note(self, reference: Reference, final_loss: float) -> str | None:
        if reference.optimum and final_loss < reference.optimum.loss - 1e-6 * max(
            abs(final_loss), 1
        ):
            return "The loss ended below the model's optimal_loss, so the gap is wrong."
        return None


def described_model(info: ModelInfo, **attributes: Any) -> type[FunctionModel]:
    """A class for this description. Without a `function`, it can be planned with but not run."""
    targets = Targets(linear_labels, classes=True) if info.classifier else Targets()
    own = {"name": info.name, "description": info.description, "info": info, "targets": targets}
    return type(info.name, (FunctionModel,), own | attributes)


def describe_function(function: Any, name: str) -> ModelInfo:
    """From its signature and its docstring, without calling it."""
    arguments = dict(inspect.signature(function).parameters)
    uses_data = arguments.pop("data", None) is not None
    options: dict[str, Rule] = {}
    for argument, one in arguments.items():
        if one.kind in (one.VAR_KEYWORD, one.VAR_POSITIONAL) or argument == "name":
            continue
        is_float = one.annotation in (float, "float") and type(one.default) is int
        if rule := rule_for(float(one.default) if is_float else one.default, RULE_TYPES):
            options[argument] = rule
    classes = getattr(function, MARK, {}).get("classes")
    if classes is None:
        classes = _reads(inspect.unwrap(function).__code__, "n_classes")
    return ModelInfo(
        name=name,
        description=(function.__doc__ or "").strip().partition("\n")[0].removesuffix(".")[:200],
        options=options,
        uses_data=uses_data,
        classifier=uses_data and classes,
        row_gradients=False,
    )


def has_row_gradients(kind: type[FunctionModel]) -> bool:
    """Found by building the model at its defaults, for a few rows.

    A model with its own data is not tried, since loading that data may take long.
    """
    if not kind.info.uses_data:
        return False
    try:
        return not has_batch_norm(kind().call(DataInfo(64, 16, 3), 0).model)
    except (Exception, SystemExit):
        return False


def _reads(code: CodeType, attribute: str) -> bool:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return attribute in code.co_names or any(_reads(one, attribute) for one in inner)
