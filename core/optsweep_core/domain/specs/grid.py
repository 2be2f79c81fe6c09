"""A set of runs, as the product of some problems and some methods."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from optsweep_core.domain.components import ModelInfo, OptimizerInfo
from optsweep_core.domain.specs.factors import FACTORS, SHARED_FACTORS, SOMETIMES_ABSENT, Factors
from optsweep_core.domain.values import Scalar


class Method(NamedTuple):
    """The factors that say how a problem is optimized."""

    optimizer: str
    lr: float | None
    lr_scale: float
    steps: int | None
    batch_size: int | None
    passes: float | None
    lr_schedule: str
    warmup: float
    clip_norm: float | None
    averaging: str
    ema_decay: float | None
    optimizer_name: str
    optimizer_options: dict[str, Scalar]


def most_steps(method: Method | Factors) -> int:
    """Under a budget of passes this is about right, since a whole step takes at least one."""
    return method.steps or math.ceil(method.passes or 1)


class ModelChoice(NamedTuple):
    """The factors that say what is fit to the data."""

    model: str
    width: int | None
    depth: int | None
    activation: str | None
    model_name: str
    model_options: dict[str, Scalar]


class Variant(NamedTuple):
    """An optimizer or a model, with a value for each of its options."""

    factor: str
    label: str
    name: str
    options: dict[str, Scalar]


@dataclass(frozen=True)
class Grid:
    levels: Mapping[str, tuple[Any, ...]]
    """The distinct values of each of `SHARED_FACTORS`."""
    models: tuple[ModelChoice, ...]
    methods: tuple[Method, ...]
    optimizers: Mapping[str, OptimizerInfo]
    """Those that the methods name."""
    model_infos: Mapping[str, ModelInfo]

    @property
    def total(self) -> int:
        return math.prod(map(len, self.levels.values())) * len(self.models) * len(self.methods)

    def shared_points(self) -> Iterator[dict[str, Any]]:
        """Each combination of the shared factors. With a model, it makes a problem."""
        for values in itertools.product(*(self.levels[name] for name in SHARED_FACTORS)):
            yield dict(zip(SHARED_FACTORS, values, strict=True))

    def runs(self) -> Iterator[Factors]:
        for shared in self.shared_points():
            for model, method in itertools.product(self.models, self.methods):
                yield Factors(**shared, **model._asdict(), **method._asdict())

    def only(self, run: Factors) -> "Grid":
        """The grid of one run, whose optimizer is among this grid's."""
        levels = {name: (getattr(run, name),) for name in SHARED_FACTORS}
        model = ModelChoice._make(getattr(run, name) for name in ModelChoice._fields)
        method = Method._make(getattr(run, name) for name in Method._fields)
        return Grid(levels, (model,), (method,), self.optimizers, self.model_infos)

    def factor_levels(self) -> dict[str, tuple[Scalar, ...]]:
        """The distinct values of every factor, in the order of the runs."""
        levels = dict(self.levels)
        for choices in (self.models, self.methods):
            for name, values in zip(choices[0]._fields, zip(*choices, strict=True), strict=True):
                if name in FACTORS:
                    levels[name] = tuple(dict.fromkeys(values))
        return levels

    def variants(self) -> list[Variant]:
        methods = {method.optimizer: method for method in self.methods}.values()
        return [
            *(
                Variant("optimizer", m.optimizer, m.optimizer_name, m.optimizer_options)
                for m in methods
            ),
            *(Variant("model", m.model, m.model_name, m.model_options) for m in self.models),
        ]

    def varied(self) -> list[str]:
        return varied_names(self.factor_levels(), self.variants())


def varied_names(
    levels: Mapping[str, Collection[Scalar]], variants: Iterable[Variant]
) -> list[str]:
    """The factors that take more than one value, and then the options that do."""
    factors = []
    for name in FACTORS:
        absent = name in SOMETIMES_ABSENT and None in levels[name]
        if len(levels[name]) - absent > 1:
            factors.append(name)

    values: dict[tuple[str, str, str], set[Scalar]] = {}
    for variant in variants:
        for option, value in variant.options.items():
            values.setdefault((variant.factor, variant.name, option), set()).add(value)
    options = (
        f"{factor}.{option}"
        for (factor, _, option), taken in values.items()
        # `model.width` would only repeat `width`.
        if len(taken) > 1 and not (factor == "model" and option in factors)
    )
    return [*factors, *dict.fromkeys(options)]
