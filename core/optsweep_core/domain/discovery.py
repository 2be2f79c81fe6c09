"""Finds the components in a folder, so that adding one is adding a file."""

import importlib
import pkgutil
from collections.abc import Iterator
from typing import Any


def discover(package: str, base: type[Any]) -> dict[str, Any]:
    """Each subclass of `base` that a module of the package defines and names, by that name."""
    for entry in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{entry.name}")
    found: dict[str, Any] = {}
    for kind in _descendants(base):
        is_component = "name" in vars(kind) and kind.__module__.startswith(f"{package}.")
        if is_component and found.setdefault(kind.name, kind) is not kind:
            raise TypeError(f"Two classes in {package} are named {kind.name}")
    return dict(sorted(found.items()))


def _descendants(base: type[Any]) -> Iterator[Any]:
    for kind in base.__subclasses__():
        yield kind
        yield from _descendants(kind)
