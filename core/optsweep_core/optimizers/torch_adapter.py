"""Drives a `torch.optim.Optimizer`. `plugins.optimizer` adds what users' own classes need."""

__lazy_modules__ = ["torch"]

import copy
import inspect
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from optsweep_core.devices.base import Number, Vector
from optsweep_core.devices.cpu import CPU, torch_on_one_thread
from optsweep_core.domain.errors import Invalid
from optsweep_core.optimizers.base import Options, RunSettings, UpdateRule
from optsweep_core.optimizers.state import State
from optsweep_core.optimizers.work import Evaluate
from optsweep_core.problems.base import Evaluation, TensorInfo
from optsweep_core.problems.oracle import Oracle

# Making a dataclass reads its annotations. Behind these aliases, that does not load torch.
type TorchInstance = torch.optim.Optimizer
type Parameters = list[torch.nn.Parameter]
# A class that treats all weights alike gets them as one tensor, which has the least overhead.
# Past this size, that would make its temporary tensors large.
LARGEST_SINGLE_TENSOR = 2**18


def member_names(argument: str, count: int) -> list[str]:
    """An argument such as `betas` is a sweep's options `beta1` and `beta2`."""
    singular = argument if argument == "eps" else argument.removesuffix("s")
    return [f"{singular}{i + 1}" for i in range(count)]


def constructor_parameters(kind: Any) -> dict[str, inspect.Parameter]:
    """All its named arguments, and then those of any parent that its `**kwargs` can go to."""
    found: dict[str, inspect.Parameter] = {}
    for owner in (base for base in kind.__mro__ if "__init__" in vars(base)):
        if owner in (torch.optim.Optimizer, object):
            break
        _, *own = inspect.signature(owner.__init__).parameters.values()
        named = [one for one in own if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)]
        if found:  # What a parent requires, its subclass must be giving it.
            named = [one for one in named if one.default is not one.empty]
        found |= {one.name: one for one in named if one.name not in found}
        if not any(one.kind is one.VAR_KEYWORD for one in own):
            break
    return found


@dataclass
class TorchState(State):
    """Torch keeps its state inside its optimizers, so those objects are the state here."""

    optimizers: list[TorchInstance]
    """More than one only where they divide the parameters between them."""
    parameters: Parameters
    """They share the weights' memory."""
    rate: float
    """The rate that the optimizers were last given."""

    @property
    def optimizer(self) -> TorchInstance:
        return self.optimizers[0]

    def groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.optimizers for group in optimizer.param_groups]

    def snapshot(self) -> dict[str, Any]:
        saved = [copy.deepcopy(optimizer.state_dict()) for optimizer in self.optimizers]
        return {"optimizers": saved, "rate": self.rate} | self._shared_fields()

    def restore(self, saved: dict[str, Any]) -> None:
        self._restore_shared_fields(saved)
        self.rate = saved["rate"]
        for optimizer, its_own in zip(self.optimizers, saved["optimizers"], strict=True):
            # Loading casts tensors to the parameters' precision, and warns. That is undone below.
            with warnings.catch_warnings(action="ignore"):
                optimizer.load_state_dict(copy.deepcopy(its_own))
            parameters = [one for group in optimizer.param_groups for one in group["params"]]
            for index, entries in its_own.get("state", {}).items():
                if isinstance(index, int):
                    optimizer.state[parameters[index]].update(copy.deepcopy(entries))

    def size_in_bytes(self) -> int:
        """All tensors that the optimizers hold, even through another that they wrap."""
        held, pending, seen = 0, list[Any](self.optimizers), set(map(id, self.parameters))
        while pending:
            if id(value := pending.pop()) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, torch.Tensor):
                held += 0 if value.is_sparse else value.nbytes
            elif isinstance(value, Mapping | list | tuple):
                pending += value.values() if isinstance(value, Mapping) else value
            elif not (
                isinstance(value, type) or inspect.ismodule(value) or inspect.isroutine(value)
            ):
                pending += getattr(value, "__dict__", {}).values()
        return held


class TorchOptimizer(UpdateRule[TorchState]):
    torch_name: ClassVar[str]
    """The class in `torch.optim`."""
    shares_gradients = True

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
        problem = oracle.problem
        self.tensors = problem.tensors()
        if not self.treats_tensors_apart and len(problem.start) <= LARGEST_SINGLE_TENSOR:
            self.tensors = [TensorInfo("weight", problem.start.shape)]
        if self.info.needs_hidden_matrices and not any(one.hidden for one in self.tensors):
            cause = f"{self.info.name} acts on hidden layers' matrices, and this model has none"
            raise Invalid(cause, field="optimizer", fix="Use another, such as adamw")
        if self.device is CPU:
            torch_on_one_thread()

    def initial_state(self, weights: Vector, rate: Number) -> TorchState:
        parameters = [torch.nn.Parameter(part) for part in self.split(weights)]
        state = TorchState(weights, self.build(parameters, rate), parameters, rate)
        self._first_rates = [(group.get("lr"), rate) for group in state.groups()]
        return state

    def build(self, parameters: Parameters, rate: float) -> list[TorchInstance]:
        return [self.torch_class()(parameters, lr=rate, **self.arguments(self.options))]

    def update(self, state: TorchState, here: Evaluation, rate: Number, evaluate: Evaluate) -> None:
        # Some classes adapt their own rate, which an unchanged one from here must not undo.
        if rate != state.rate:
            state.rate = rate
            # As under torch's schedulers, a group with a rate of its own keeps its proportion.
            for group, (own, nominal) in zip(state.groups(), self._first_rates, strict=False):
                group["lr"] = rate if own is None else rate * (own / nominal)
        try:
            self.call_step(state, here, evaluate)
        except (RuntimeError, ArithmeticError, ValueError) as error:
            if not _has_overflowed(state, error):
                raise
            state.weights[...] = math.inf
        for parameter in state.parameters:
            parameter.grad = None

    def call_step(self, state: TorchState, here: Evaluation, evaluate: Evaluate) -> None:
        self.set_gradients(state, self.gradients(here))
        for optimizer in state.optimizers:
            optimizer.step()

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
        flat, shapes = torch.as_tensor(vector), [one.shape for one in self.tensors]
        if len(shapes) == 1:
            return [flat.view(shapes[0])]
        parts = flat.split([math.prod(shape) for shape in shapes])
        return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]

    def joined(self, parts: Iterable[torch.Tensor]) -> Vector:
        """The reverse of `split`, as a new vector."""
        flat = torch.cat([part.detach().reshape(-1) for part in parts])
        return flat.numpy() if self.device is CPU else flat

    def gathered(self, state: TorchState, key: str) -> Vector:
        """What the optimizer keeps under this key for each parameter."""
        return self.joined(state.optimizer.state[one][key] for one in state.parameters)


def _has_overflowed(state: TorchState, error: Exception) -> bool:
    """Overflow is a result, but torch raises on too large a factor, or on factorizing NaN."""
    tensors = [one for p in state.parameters for one in (p, p.grad) if one is not None]
    is_lost = not all(one.isfinite().all() for one in tensors)
    return is_lost or isinstance(error, OverflowError) or "without overflow" in str(error)
