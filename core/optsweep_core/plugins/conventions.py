"""Reads from an optimizer's class how it wants to be built and stepped. None of its code is run."""

__lazy_modules__ = ["torch"]

import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

import torch

from optsweep_core.optimizers.torch_adapter import constructor_parameters

# The names by which constructors ask for each thing that a run provides.
RATE = ("lr", "learning_rate")
MODEL = ("model", "module", "net")
BASE = ("base_optimizer", "optimizer", "base", "base_optimizer_class", "optimizer_class")
NAMED = ("named_parameters", "named_params")
UPDATES = ("num_iterations", "total_steps", "num_steps", "max_steps", "max_iters")
ROWS = ("num_data", "num_samples", "n_samples")

# The words with which torch's Muon, and those that copy it, refuse other parameters.
ONLY_MATRICES = "only supports 2D"

BASE_OPTION = "base_optimizer"
BASES = {
    "sgd": ("SGD", {}),
    "momentum": ("SGD", {"momentum": 0.9}),
    **{
        name.lower(): (name, {})
        for name in ("Adam", "AdamW", "NAdam", "RAdam", "RMSprop", "Adagrad")
    },
}
"""What `base_optimizer` can name: a class of `torch.optim`, and its arguments."""


@dataclass(frozen=True)
class Conventions:
    """Each name is that of the constructor's argument for it, if there is one."""

    defaults: dict[str, Any]
    """Of all the constructor's other arguments."""
    first: str | None
    parameters: str | None
    rate: str | None
    default_rate: float | None
    model: str | None
    base: str | None
    has_default_base: bool
    base_is_class: bool
    """If so, it builds its base by itself, with the rate that it is given."""
    wants_names: bool
    wants_muon_groups: bool
    """Whether its parameters must come in groups that say `use_muon`."""
    takes_only_matrices: bool
    wants_graph: bool
    """Whether it differentiates its gradients."""


def is_optimizer(value: Any) -> bool:
    """Some wrappers have an optimizer's methods without being one."""
    if not inspect.isclass(value) or inspect.isabstract(value):
        return False
    looks_like_one = all(hasattr(value, name) for name in ("step", "zero_grad", "param_groups"))
    return looks_like_one or issubclass(value, torch.optim.Optimizer)


def conventions_of(kind: Any) -> Conventions:
    defaults = {name: one.default for name, one in constructor_parameters(kind).items()}
    first = next(iter(defaults), None)
    rate, model, base = (
        next((n for n in names if n in defaults), None) for names in (RATE, MODEL, BASE)
    )
    if base != first and not _may_be_an_optimizer(base, defaults.get(base or "")):
        base = None
    if model != first and defaults.get(model or "") is not inspect.Parameter.empty:
        model = None
    parameters = first if first not in (model, base) else "params" if "params" in defaults else None
    default_rate = defaults.get(rate or "")
    is_rate = isinstance(default_rate, int | float) and 0 < default_rate < float("inf")
    passes_on = inspect.getfullargspec(kind.__init__).varkw is not None
    when_built, in_step = _words(kind, "__init__"), _words(kind, "step")
    return Conventions(
        defaults={k: v for k, v in defaults.items() if k not in (parameters, rate, model, base)},
        first=first,
        parameters=parameters,
        rate=rate,
        default_rate=default_rate if is_rate else None,
        model=model,
        base=base,
        has_default_base=callable(defaults.get(base or ""))
        and defaults[base or ""] is not inspect.Parameter.empty,
        base_is_class=base not in (None, first) and (passes_on or rate is not None),
        wants_names=parameters in NAMED or "param_names" in when_built | in_step,
        wants_muon_groups="use_muon" in when_built and base is None,
        takes_only_matrices=issubclass(kind, torch.optim.Muon)
        or any(ONLY_MATRICES in text for text in when_built | in_step),
        wants_graph="autograd" in in_step,
    )


def _may_be_an_optimizer(name: str | None, default: Any) -> bool:
    """An argument called `base` whose default is a number is something else."""
    return callable(default) or (default is None and name != "base")


def _words(kind: Any, method: str) -> set[str]:
    """The names and the texts in a method, and in all that it may call outside torch."""
    words: set[str] = set()
    pending, seen = list(_definitions(kind, method)), set()
    while pending:
        function = inspect.unwrap(pending.pop())
        if function is torch.autograd.grad:
            words.add("autograd")
        if not inspect.isfunction(function) or function in seen:
            continue
        seen.add(function)
        if (function.__module__ or "").partition(".")[0] == "torch":
            continue
        for code in _with_inner(function.__code__):
            words |= {*code.co_names, *(one for one in code.co_consts if isinstance(one, str))}
            for name in code.co_names:
                pending += _definitions(kind, name)
                if inspect.isfunction(helper := function.__globals__.get(name)):
                    pending.append(helper)
    return words


def _definitions(kind: Any, name: str) -> Iterator[Any]:
    found = (vars(owner)[name] for owner in kind.__mro__ if name in vars(owner))
    return (one for one in found if inspect.isroutine(one))


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)
