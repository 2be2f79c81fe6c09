"""Turns the entries of `optimizer` into the spaces that a tuning search chooses from."""

import math
from collections import Counter
from collections.abc import Iterator

from optsweep_core.domain.components import OptimizerInfo
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.specs.factors import BUDGET_FACTORS, RATE_FACTORS
from optsweep_core.domain.specs.grid import Method, Space
from optsweep_core.domain.specs.levels import Levels
from optsweep_core.domain.values import value_text
from optsweep_core.planning.entries import Entry, points

MOST_CORNERS, MOST_SPACES = 2000, 1000


def spaces_of(entries: list[Entry[OptimizerInfo]]) -> list[Space]:
    """What varies in an entry is searched, as are the spec's own rates and continuous ranges.

    At each level of the spec's other factors, an entry is tuned anew.
    """
    spaces: list[Space] = []
    for entry, label in zip(entries, _labels(entries), strict=True):
        levels = entry.factors | {f"optimizer.{name}": one for name, one in entry.options.items()}
        own = {*RATE_FACTORS, *entry.given.keys() - entry.options}
        outer = {n: one for n, one in entry.factors.items() if not (n in own or one.continuous)}
        for name in BUDGET_FACTORS:
            if name not in outer and levels[name].varies:
                fix = "Give one value, or a list for the whole spec"
                raise Invalid(
                    "a budget cannot be tuned, since the largest would win", field=name, fix=fix
                )
        if len(spaces) + math.prod(one.size for one in outer.values()) > MOST_SPACES:
            raise Invalid(
                f"there would be over {MOST_SPACES:,} searches on each problem", field="search"
            )
        for name, one in levels.items():
            if one.size > MOST_CORNERS:
                raise Invalid("it has too many values to list", field=name, fix="Remove its count")
        fixed = (
            {name: Levels((value,)) for name, value in point.items()} for point in points(outer)
        )
        found = (Space(label, entry.info, levels | some) for some in fixed)
        spaces += {space.method({})[:-1]: space for space in found}.values()
    return spaces


def corners(space: Space) -> Iterator[Method]:
    """Methods that stand for the whole space, when it is checked and its memory is estimated."""
    dimensions = space.dimensions
    if math.prod(levels.size for levels in dimensions.values()) <= MOST_CORNERS:
        return map(space.method, points(dimensions))
    return (
        space.method({name: value}) for name, one in dimensions.items() for value in one.values()
    )


def _labels(entries: list[Entry[OptimizerInfo]]) -> list[str]:
    """Each name with its fixed options. Entries that this leaves alike are told apart."""

    def label(entry: Entry[OptimizerInfo], *, in_full: bool) -> str:
        fixed = {name: one.values()[0] for name, one in entry.given.items() if not one.varies}
        shown = [
            f"{name}={value_text(value)}"
            for name, value in fixed.items()
            if (value != entry.info.options[name].default if name in entry.options else in_full)
        ]
        return f"{entry.info.name}({', '.join(shown)})" if shown else entry.info.name

    short = [label(entry, in_full=False) for entry in entries]
    labels = [
        label(entry, in_full=short.count(one) > 1)
        for entry, one in zip(entries, short, strict=True)
    ]
    counts = Counter(labels)
    return [one if counts[one] == 1 else f"{one} #{k}" for k, one in enumerate(labels, start=1)]
