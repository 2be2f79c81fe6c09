"""A set of runs, as the product of some problems and some methods."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

from optsweep_core.domain.components import ModelInfo, OptimizerInfo
from optsweep_core.domain.specs.factors import (
    FACTORS,
    SHARED_FACTORS,
    SOMETIMES_ABSENT,
    STEP_FACTORS,
    Factors,
)
from optsweep_core.domain.specs.levels import Levels
from optsweep_core.domain.values import Scalar

# A sweep lists so many levels of each factor, for its pages.
MOST_LEVELS = 100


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


class Phase(StrEnum):
    SEARCH = "search"
    FINAL = "final"


class Mark(NamedTuple):
    """A run's place in its sweep's search. It is no factor, since no result depends on it."""

    phase: Phase = Phase.FINAL
    entry: str | None = None
    """In a tuning search: the optimizer, with the options that its entry holds fixed."""
    study: int | None = None
    """Runs with the same number here are one search: for one optimizer, on one problem."""
    trial: int | None = None
    """Its number in that search, from 0. A final run has that of the trial that won."""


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


def method_of(
    info: OptimizerInfo, options: dict[str, Scalar], factors: Mapping[str, Scalar]
) -> Method:
    """What has no meaning for a run is null, so that it makes no copies of that run."""
    point = {**factors} | ({"steps": None} if factors["passes"] else {})
    point |= {} if factors["averaging"] == "ema" else {"ema_decay": None}
    return Method._make((info.label(options), *map(point.get, STEP_FACTORS), info.name, options))


@dataclass(frozen=True)
class Space:
    """The methods that one entry of a spec spans. A dimension is a factor or `optimizer.OPTION`."""

    label: str
    info: OptimizerInfo
    levels: Mapping[str, Levels]
    """Of every option and every factor of a method."""

    @property
    def dimensions(self) -> dict[str, Levels]:
        return {name: levels for name, levels in self.levels.items() if levels.varies}

    def method(self, chosen: Mapping[str, Scalar]) -> Method:
        point = {n: chosen[n] if n in chosen else one.values()[0] for n, one in self.levels.items()}
        options = {name: point[f"optimizer.{name}"] for name in self.info.options}
        return method_of(self.info, options, point)

    def setting(self, method: Method) -> dict[str, Any]:
        """The method's value in each dimension."""
        values = method._asdict() | {
            f"optimizer.{k}": v for k, v in method.optimizer_options.items()
        }
        return {name: values[name] for name in self.dimensions}


@dataclass(frozen=True)
class Grid:
    levels: Mapping[str, tuple[Any, ...]]
    """The distinct values of each of `SHARED_FACTORS`."""
    models: tuple[ModelChoice, ...]
    methods: tuple[Method, ...]
    optimizers: Mapping[str, OptimizerInfo]
    """Those that the methods name."""
    model_infos: Mapping[str, ModelInfo]
    marks: tuple[Mark, ...] = ()
    """One for each method, in a round of a search."""
    spaces: tuple[Space, ...] = ()
    """What a tuning search chooses from. The `methods` are then only the corners of these."""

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

    def problems(self, *, seeds: tuple[int, ...] | None = None) -> Iterator["Grid"]:
        """A grid for each problem. With `seeds`, each has all those, and no seed of its own."""
        levels = {name: [(one,) for one in self.levels[name]] for name in SHARED_FACTORS}
        levels |= {} if seeds is None else {"seed": [seeds]}
        for values in itertools.product(*levels.values()):
            for model in self.models:
                yield replace(self, levels=dict(zip(levels, values, strict=True)), models=(model,))

    def running(self, chosen: Iterable[tuple[Method, Mark]]) -> "Grid":
        """The same problems under these methods."""
        pairs = list(chosen)
        return replace(self, methods=tuple(m for m, _ in pairs), marks=tuple(m for _, m in pairs))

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
