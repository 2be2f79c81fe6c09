"""Declares the options of components, and fills frozen groups of options from a run's factors."""

import dataclasses
import inspect
from functools import cache
from typing import Any

from optsweep_core.domain.errors import UserError
from optsweep_core.domain.values import Rule


def decay(default: float, description: str) -> Rule:
    return Rule(type="float", default=default, description=description, ge=0, lt=1)


def amount(default: float, description: str) -> Rule:
    return Rule(type="float", default=default, description=description, ge=0)


def switch(default: bool, description: str) -> Rule:
    return Rule(type="bool", default=default, description=description)


WEIGHT_DECAY = {"weight_decay": amount(0.0, "Shrinks the weights; no part of the reported loss")}


def is_used(number: Any) -> bool:
    """False for an amount of 0. For several runs it is a column, which may hold others."""
    return not isinstance(number, float) or number > 0


def option(rule: Rule) -> Any:
    """A field of a model's or a search's dataclass that a spec can set."""
    return dataclasses.field(default=rule.default, metadata={"rule": rule})


def option_rules(kind: type[Any]) -> dict[str, Rule]:
    return {field.name: field.metadata["rule"] for field in dataclasses.fields(kind)}


@cache
def field_names(kind: type[Any]) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


def picked[T](kind: type[T], source: object, **given: Any) -> T:
    """A dataclass whose fields, unless they are given, are the source's attributes of that name.

    Code that is handed such a group, and not the source, can depend on nothing outside it. So the
    group is a complete cache key for whatever that code builds.
    """
    names = field_names(kind)  # type: ignore[arg-type]
    return kind(*[given[name] if name in given else getattr(source, name) for name in names])


def rule_for(default: Any, types: dict[type, Any]) -> Rule | None:
    """The rule for an argument of a user's code, if a spec could spell its default."""
    if default is None or default is inspect.Parameter.empty:
        return Rule(type="any", auto=True)
    if type(default) not in types:
        return None
    rule = Rule(type=types[type(default)], default=default)
    try:
        rule.parse(default, "default")
    except UserError:
        return None
    return rule
