"""Builds a user's optimizer with all that its constructor asks for."""

import inspect
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NoReturn

import torch

from optsweep_core.domain.errors import Invalid
from optsweep_core.optimizers.muon import beside_adamw
from optsweep_core.optimizers.torch_adapter import Parameters
from optsweep_core.plugins.conventions import BASE_OPTION, BASES, Conventions
from optsweep_core.problems.base import TensorInfo


class NamedParameters(torch.nn.Module):
    """Stands in for the model, of which only the parameters and their names are offered."""

    def __init__(self, named: list[tuple[str, torch.nn.Parameter]], has_batch_norm: bool) -> None:
        super().__init__()
        self._named, self._has_batch_norm = named, has_batch_norm

    def named_parameters(self, *_: Any, **__: Any) -> Iterator[tuple[str, torch.nn.Parameter]]:
        return iter(self._named)

    def apply(self, fn: Any) -> Any:
        """Methods such as SAM's kin use this to reach batch norm, and nothing else."""
        return self._refuse() if self._has_batch_norm else self

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        cause = "it works on the model's layers, and is given only its parameters"
        raise Invalid(cause, field="optimizer", fix="Write it in terms of parameters and gradients")

    forward = named_modules = named_children = _refuse


def build(
    kind: Any,
    wants: Conventions,
    arguments: dict[str, Any],
    tensors: Sequence[TensorInfo],
    parameters: Parameters,
    rate: float,
    has_batch_norm: bool,
) -> list[Any]:
    """`arguments` are those that the run's options set."""
    arguments = dict(arguments)
    named = list(zip((t.name for t in tensors), parameters, strict=True))
    if wants.rate or wants.base_is_class:
        arguments[wants.rate or "lr"] = rate
    if wants.model:
        arguments[wants.model] = NamedParameters(named, has_batch_norm)
    if wants.base and (base_name := arguments.pop(BASE_OPTION, None)):
        torch_name, fixed = BASES[base_name]
        base = getattr(torch.optim, torch_name)
        base = partial(base, **fixed) if fixed else base
        arguments[wants.base] = base if wants.base_is_class else base(parameters, lr=rate)

    def make(given: Any) -> Any:
        own = arguments | ({wants.parameters: given} if wants.parameters else {})
        optimizer = kind(own.pop(wants.first), **own) if wants.first else kind(given, **own)
        _check_passed_on(kind, optimizer, own)
        return optimizer

    if wants.takes_only_matrices:
        return beside_adamw(make, tensors, parameters, lr=rate)
    if wants.wants_muon_groups:
        return [make(_muon_groups(tensors, parameters))]
    return [make(named if wants.wants_names else parameters)]


def _muon_groups(tensors: Sequence[TensorInfo], parameters: Parameters) -> list[dict[str, Any]]:
    paired = list(zip(tensors, parameters, strict=True))
    groups = {kind: [p for one, p in paired if one.hidden == kind] for kind in (True, False)}
    return [{"params": some, "use_muon": hidden} for hidden, some in groups.items() if some]


def _check_passed_on(kind: Any, optimizer: Any, arguments: dict[str, Any]) -> None:
    """What goes into `**kwargs` may be dropped there, and would then be swept to no effect."""
    own, group = inspect.signature(kind).parameters, optimizer.param_groups[0]
    for name, value in arguments.items():
        if name not in own and name in group and group[name] != value:
            cause = f"{kind.__name__} takes {name} in **kwargs, but does not pass it on as it is"
            raise Invalid(cause, field="optimizer", fix=f"Name {name} in its constructor")
