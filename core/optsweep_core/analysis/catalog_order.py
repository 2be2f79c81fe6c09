"""The order of optimizers in every table and legend."""

import re
from collections.abc import Iterable

from optsweep_core.optimizers import OPTIMIZERS


def in_catalog_order(optimizers: Iterable[str]) -> list[str]:
    """Labels with the built-in names first, and each name's variants by their numbers."""
    places = {name: place for place, name in enumerate(OPTIMIZERS)}

    def key(label: str) -> tuple[int, list[str | float]]:
        parts = re.split(r"(?<==)(\d+\.?\d*(?:e[-+]?\d+)?)", label)
        natural = [float(part) if place % 2 else part for place, part in enumerate(parts)]
        return places.get(label.partition("(")[0], len(places)), natural

    return sorted(optimizers, key=key)
