"""A sweep's runs, as the product of its problems and its methods."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from optsweep_core.domain.factors import FACTORS, NETWORK_FACTORS, PROBLEM_FACTORS, Factors
from optsweep_core.domain.fields import Scalar
from optsweep_core.domain.optimizers import OptimizerInfo

MODEL_FACTORS = ("model", *NETWORK_FACTORS)
SHARED_FACTORS = tuple(name for name in PROBLEM_FACTORS if name not in MODEL_FACTORS)


class Method(NamedTuple):
    """The factors that say how a problem is optimized."""

    optimizer: str
    lr: float | None
    lr_scale: float
    steps: int
    batch_size: int | None
    optimizer_name: str
    optimizer_options: dict[str, Scalar]


def count_problems(sizes: Mapping[str, int], models: tuple[Scalar, ...]) -> int:
    """A network's shape multiplies the runs of the `mlp` alone."""
    networks = math.prod(sizes[name] for name in NETWORK_FACTORS)
    variants = sum(networks if model == "mlp" else 1 for model in models)
    return variants * math.prod(sizes[name] for name in SHARED_FACTORS)


@dataclass(frozen=True)
class Grid:
    levels: Mapping[str, tuple[Any, ...]]
    """The distinct values of each of `PROBLEM_FACTORS`."""
    methods: tuple[Method, ...]
    optimizers: Mapping[str, OptimizerInfo]
    """Those that the methods name."""

    @property
    def total(self) -> int:
        sizes = {name: len(values) for name, values in self.levels.items()}
        return count_problems(sizes, self.levels["model"]) * len(self.methods)

    def problems(self) -> Iterator[dict[str, Any]]:
        models = self._models()
        for shared in itertools.product(*(self.levels[name] for name in SHARED_FACTORS)):
            for model in models:
                yield dict(zip(SHARED_FACTORS + MODEL_FACTORS, shared + model, strict=True))

    def layout(self) -> dict[str, tuple[int, Sequence[Scalar]]]:
        """Each factor's stride and values: run i has `values[i // stride % len(values)]`."""
        axes: list[tuple[Sequence[str], Sequence[Any]]] = [
            *(((name,), [(value,) for value in self.levels[name]]) for name in SHARED_FACTORS),
            (MODEL_FACTORS, self._models()),
            (Method._fields[:-1], self.methods),
        ]
        layout: dict[str, tuple[int, Sequence[Scalar]]] = {}
        stride = 1
        for names, points in reversed(axes):
            for position, name in enumerate(names):
                values = [point[position] for point in points]
                layout[name] = stride, values if len(set(values)) > 1 else values[:1]
            stride *= len(points)
        return layout

    def _models(self) -> list[tuple[Any, ...]]:
        networks = [self.levels[name] for name in NETWORK_FACTORS]
        absent = [(None,)] * len(networks)
        return [
            (model, *shape)
            for model in self.levels["model"]
            for shape in itertools.product(*(networks if model == "mlp" else absent))
        ]

    def runs(self) -> Iterator[Factors]:
        for problem in self.problems():
            for method in self.methods:
                yield Factors(**problem, **method._asdict())

    def varied(self) -> list[str]:
        """The factors and options that take more than one value."""
        layout = self.layout()
        names = [name for name in FACTORS if len(self.levels.get(name) or layout[name][1]) > 1]
        seen: dict[tuple[str, str], set[Scalar]] = {}
        for method in {method.optimizer: method for method in self.methods}.values():
            for option, value in method.optimizer_options.items():
                seen.setdefault((method.optimizer_name, option), set()).add(value)
        options = (f"optimizer.{option}" for (_, option), values in seen.items() if len(values) > 1)
        return [*names, *dict.fromkeys(options)]
