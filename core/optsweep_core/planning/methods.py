"""Expands the entries of `optimizer` into methods, each with its budget and its recipe."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from optsweep_core.domain.components import OptimizerInfo
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.specs.factors import FACTORS
from optsweep_core.domain.specs.grid import Method
from optsweep_core.domain.specs.levels import Levels
from optsweep_core.planning.entries import Entry, points


def with_one_budget(
    entry: Entry[OptimizerInfo], spec_keys: Collection[str]
) -> Entry[OptimizerInfo]:
    """A run has `steps` or `passes`. Whichever the entry gives takes the place of the spec's."""
    keys = entry.given if {"steps", "passes"} & set(entry.given) else spec_keys
    if "steps" in keys and "passes" in keys and None not in entry.factors["passes"].parts:
        raise Invalid("it takes the place of `steps`", field="passes", fix="Give one of the two")
    if "passes" not in keys:
        return replace(entry, factors=entry.factors | {"passes": Levels((None,))})
    if None not in entry.factors["passes"].parts:
        return replace(
            entry, factors=entry.factors | {"steps": Levels((FACTORS["steps"].default,))}
        )
    return entry


def methods_of(entries: list[Entry[OptimizerInfo]], spec_keys: Collection[str]) -> list[Method]:
    methods = list(_distinct_methods(entries))
    is_given = "ema_decay" in spec_keys or any(
        "ema_decay" in entry.given.keys() - entry.options for entry in entries
    )
    if is_given and all(method.ema_decay is None for method in methods):
        raise Invalid("no run has such an average", field="ema_decay", fix="Add `averaging: ema`")
    return methods


def _distinct_methods(entries: list[Entry[OptimizerInfo]]) -> Iterator[Method]:
    seen = set()
    for entry in entries:
        info, steps = entry.info, []
        for point in points(entry.factors):
            # What has no meaning for a run is null, so that it makes no copies of that run.
            point |= {"steps": None} if point["passes"] else {}
            point |= {} if point["averaging"] == "ema" else {"ema_decay": None}
            steps.append(tuple(point.values()))
        for options in points(entry.options):
            label = info.label(options)
            for step in steps:
                if (key := (label, *step)) not in seen:
                    seen.add(key)
                    yield Method._make((*key, info.name, options))
