"""Drives torch's own optimizers. `plugin` adds what users' classes need."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from optsweep_core.domain.catalog.curvature import evaluation_budget
from optsweep_core.training.devices import HOST, Vector
from optsweep_core.training.optimizers.base import Batched, Setting
from optsweep_core.training.oracle import Oracle
from optsweep_core.training.problems.base import Evaluation

Kind = type[torch.optim.Optimizer]


def torch_class(name: str) -> Kind:
    kinds: dict[str, Kind] = {kind.lower(): value for kind, value in vars(torch.optim).items()}
    return kinds[name.removeprefix("torch_")]


def member_names(argument: str, count: int) -> list[str]:
    """An argument such as `betas` is a sweep's options `beta1` and `beta2`."""
    return [f"{argument.removesuffix('s')}{i + 1}" for i in range(count)]


def constructor_parameters(kind: Kind) -> dict[str, inspect.Parameter]:
    """The named arguments that follow the parameters to optimize."""
    _, *others = inspect.signature(kind).parameters.values()
    return {
        one.name: one for one in others if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)
    }


def arguments(kind: Kind, options: Mapping[str, Any]) -> dict[str, Any]:
    """A run's options as the constructor takes them."""
    if kind is torch.optim.LBFGS:
        return {**options, "max_eval": evaluation_budget(options)}
    given = dict(options)
    for name, parameter in constructor_parameters(kind).items():
        if isinstance(parameter.default, tuple):
            members = member_names(name, len(parameter.default))
            if members and all(member in given for member in members):
                given[name] = tuple(given.pop(member) for member in members)
    return {name: value for name, value in given.items() if value is not None}


class Stock(Batched):
    """Its parameters share the weights' memory, and hold their gradients when `step` is called."""

    def __init__(self, weights: Vector, oracle: Oracle, setting: Setting, kind: Kind) -> None:
        self._kind = kind
        super().__init__(weights, oracle, setting)

    def prepare(self) -> None:
        self._flat = torch.as_tensor(self.weights)
        self._shapes = self.oracle.problem.shapes()
        self._views = self._split(self._flat)
        self._parameters = [torch.nn.Parameter(view) for view in self._views]
        options = arguments(self._kind, self.options)
        self._optimizer = self._kind(self._parameters, lr=self.lr, **options)  # type: ignore[call-arg]

    def state_bytes(self) -> int:
        return _tensor_bytes(self._optimizer.state)

    def update(self, here: Evaluation) -> None:
        if self._kind is not torch.optim.LBFGS:
            self._set_gradients(self._gradients(here))
            self._optimizer.step()
            return
        # Its first call of the closure comes before it moves, and so needs no new evaluation.
        ready = [here]
        self._optimizer.step(
            lambda: self._closure_result(ready.pop() if ready else self.evaluate(self.weights))
        )

    def _closure_result(self, evaluation: Evaluation) -> Any:
        """Set the parameters' gradients, and return the loss."""
        self._set_gradients(self._gradients(evaluation))
        return torch.as_tensor(evaluation[0], dtype=self._flat.dtype)

    def _set_gradients(self, parts: Sequence[torch.Tensor]) -> None:
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.grad = part

    def _gradients(self, evaluation: Evaluation) -> list[torch.Tensor]:
        gradient = evaluation[1]
        return self._split(torch.from_numpy(gradient) if self.device is HOST else gradient)

    def _split(self, flat: torch.Tensor) -> list[torch.Tensor]:
        if len(self._shapes) == 1:
            return [flat]
        parts = flat.split([int(np.prod(shape)) for shape in self._shapes])
        return [part.view(shape) for part, shape in zip(parts, self._shapes, strict=True)]


def _tensor_bytes(state: object) -> int:
    if isinstance(state, torch.Tensor):
        return state.nbytes
    if isinstance(state, Mapping):
        return _tensor_bytes(list(state.values()))
    return sum(map(_tensor_bytes, state)) if isinstance(state, list | tuple) else 0
