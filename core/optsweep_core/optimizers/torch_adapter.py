"""Drives a `torch.optim.Optimizer`. `plugins.optimizer` adds what users' own classes need."""

__lazy_modules__ = ["torch"]

import copy
import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from optsweep_core.devices.base import Number, Vector
from optsweep_core.devices.cpu import CPU, torch_on_one_thread
from optsweep_core.optimizers.base import Evaluate, Options, RunSettings, UpdateRule
from optsweep_core.optimizers.state import State
from optsweep_core.problems.base import Evaluation
from optsweep_core.problems.oracle import Oracle

# Making a dataclass reads its annotations. Behind these aliases, that does not load torch.
type TorchInstance = torch.optim.Optimizer
type Parameters = list[torch.nn.Parameter]


def member_names(argument: str, count: int) -> list[str]:
    """An argument such as `betas` is a sweep's options `beta1` and `beta2`."""
    return [f"{argument.removesuffix('s')}{i + 1}" for i in range(count)]


def constructor_parameters(kind: Any) -> dict[str, inspect.Parameter]:
    """The named arguments that follow the parameters to optimize."""
    _, *others = inspect.signature(kind).parameters.values()
    return {
        one.name: one for one in others if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)
    }


@dataclass
class TorchState(State):
    """Torch keeps its state inside its optimizer, so that object is the state here."""

    optimizer: TorchInstance
    parameters: Parameters
    """They share the weights' memory."""
    rate: float
    """The rate that the optimizer was last given."""

    def snapshot(self) -> dict[str, Any]:
        own = {"optimizer": copy.deepcopy(self.optimizer.state_dict()), "rate": self.rate}
        return own | self._shared_fields()

    def restore(self, saved: dict[str, Any]) -> None:
        self._restore_shared_fields(saved)
        self.rate = saved["rate"]
        self.optimizer.load_state_dict(copy.deepcopy(saved["optimizer"]))
        # Loading casts tensors to the parameters' precision, and some classes keep another.
        for index, entries in saved["optimizer"]["state"].items():
            self.optimizer.state[self.parameters[index]].update(copy.deepcopy(entries))

    def size_in_bytes(self) -> int:
        return _tensor_bytes(self.optimizer.state)


class TorchOptimizer(UpdateRule[TorchState]):
    torch_name: ClassVar[str]
    """The class in `torch.optim`."""

    @classmethod
    def torch_class(cls) -> Any:
        return getattr(torch.optim, cls.torch_name)

    @classmethod
    def arguments(cls, options: Options) -> dict[str, Any]:
        """A run's options as the constructor takes them."""
        given = dict(options)
        for name, parameter in constructor_parameters(cls.torch_class()).items():
            if isinstance(parameter.default, tuple):
                members = member_names(name, len(parameter.default))
                if members and all(member in given for member in members):
                    given[name] = tuple(given.pop(member) for member in members)
        return {name: value for name, value in given.items() if value is not None}

    def __init__(self, oracle: Oracle, settings: RunSettings) -> None:
        super().__init__(oracle, settings)
        self._shapes = oracle.problem.shapes()
        if self.device is CPU:
            torch_on_one_thread()

    def initial_state(self, weights: Vector, rate: Number) -> TorchState:
        parameters = [torch.nn.Parameter(part) for part in self.split(weights)]
        optimizer = self.torch_class()(parameters, lr=rate, **self.arguments(self.options))
        return TorchState(weights, optimizer, parameters, rate)

    def update(self, state: TorchState, here: Evaluation, rate: Number, evaluate: Evaluate) -> None:
        # Some classes adapt their own rate, which an unchanged one from here must not undo.
        if rate != state.rate:
            state.rate = rate
            for group in state.optimizer.param_groups:
                group["lr"] = rate
        self.call_step(state, here, evaluate)
        for parameter in state.parameters:
            parameter.grad = None

    def call_step(self, state: TorchState, here: Evaluation, evaluate: Evaluate) -> None:
        self.set_gradients(state, self.gradients(here))
        state.optimizer.step()

    def closure_result(self, state: TorchState, evaluation: Evaluation) -> Any:
        """Set the parameters' gradients, and return the loss."""
        self.set_gradients(state, self.gradients(evaluation))
        return torch.as_tensor(evaluation[0], dtype=state.parameters[0].dtype)

    def set_gradients(self, state: TorchState, parts: Sequence[torch.Tensor]) -> None:
        for parameter, part in zip(state.parameters, parts, strict=True):
            parameter.grad = part

    def gradients(self, evaluation: Evaluation) -> list[torch.Tensor]:
        return self.split(evaluation[1])

    def split(self, vector: Vector) -> list[torch.Tensor]:
        """Views of a flat vector, in the shapes of the model's parameters."""
        flat = torch.as_tensor(vector)
        if len(self._shapes) == 1:
            return [flat.view(self._shapes[0])]
        parts = flat.split([math.prod(shape) for shape in self._shapes])
        return [part.view(shape) for part, shape in zip(parts, self._shapes, strict=True)]


def _tensor_bytes(state: object) -> int:
    if isinstance(state, torch.Tensor):
        return state.nbytes
    if isinstance(state, Mapping):
        return _tensor_bytes(list(state.values()))
    return sum(map(_tensor_bytes, state)) if isinstance(state, list | tuple) else 0
