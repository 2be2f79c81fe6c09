"""Drives any `torch.optim.Optimizer`: torch's own, and plug-ins."""

import inspect
import random
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from optsweep_core.training.devices import HOST, Vector
from optsweep_core.training.optimizers.base import Batched, Setting
from optsweep_core.training.optimizers.lbfgs import evaluation_budget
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
    """Its parameters share the weights' memory, and hold their gradients when `step` is called.

    The closure's first call is free if the weights have not moved, so a method pays for one
    evaluation whether it calls the closure or only reads the gradients.
    """

    def __init__(self, weights: Vector, oracle: Oracle, setting: Setting, kind: Kind) -> None:
        self._kind = kind
        super().__init__(weights, oracle, setting)

    def prepare(self) -> None:
        # Some optimizers draw from the global generators, but no result may depend on order.
        seed = int(self.sampler.spawn(1)[0].integers(2**32))
        for reseed in (torch.manual_seed, np.random.seed, random.seed):
            reseed(seed)
        self._flat = torch.as_tensor(self.weights)
        self._shapes = self.oracle.problem.shapes()
        self._views = self._split(self._flat)
        self._parameters = [torch.nn.Parameter(view) for view in self._views]
        options = arguments(self._kind, self.options)
        self._optimizer = self._kind(self._parameters, lr=self.lr, **options)  # type: ignore[call-arg]
        # Schedule-free methods refuse to step until they are told to train.
        if callable(train := getattr(self._optimizer, "train", None)):
            train()
        # Comparing weights makes a card wait, and torch's own never move before they evaluate.
        self._own = self._kind.__module__.startswith("torch.optim.")
        takes_closure = bool(inspect.signature(self._optimizer.step).parameters)
        self._wants_closure = self._kind is torch.optim.LBFGS or (takes_closure and not self._own)
        self._unspent: tuple[torch.Tensor, Evaluation] | None = None

    def state_bytes(self) -> int:
        return _tensor_bytes(self._optimizer.state)

    def update(self, here: Evaluation) -> None:
        self._set_gradients(here)
        if self._wants_closure:
            self._unspent = self._flat.clone(), here
            self._optimizer.step(self._closure)
        else:
            self._optimizer.step()
        self._collect()

    def _closure(self) -> Any:
        self._collect()
        unspent, self._unspent = self._unspent, None
        if unspent is not None and (self._own or torch.equal(unspent[0], self._flat)):
            evaluation = unspent[1]
        else:
            evaluation = self.evaluate(self.weights)
        self._set_gradients(evaluation)
        return torch.as_tensor(evaluation[0], dtype=self._flat.dtype)

    def _set_gradients(self, evaluation: Evaluation) -> None:
        gradient = evaluation[1]
        flat = torch.from_numpy(gradient) if self.device is HOST else gradient
        parts = self._split(flat if self._own else flat.clone())
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.grad = part

    def _collect(self) -> None:
        """An optimizer that assigns to `.data` cuts a parameter loose from the weights."""
        for parameter, view in zip(self._parameters, self._views, strict=True):
            if parameter.data_ptr() != view.data_ptr():
                view.copy_(parameter.detach())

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
