"""Expands the entries of `optimizer` into methods, each with its budget and its recipe."""

from collections.abc import Collection
from dataclasses import replace

from optsweep_core.domain.components import OptimizerInfo
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.specs.factors import FACTORS, RATE_FACTORS
from optsweep_core.domain.specs.grid import Method, method_of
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


def methods_of(entries: list[Entry[OptimizerInfo]]) -> list[Method]:
    every = (
        method_of(entry.info, options, factors)
        for entry in entries
        for options in points(entry.options)
        for factors in points(entry.factors)
    )
    return list({method[:-1]: method for method in every}.values())


def check_ema_decay(entries: list[Entry[OptimizerInfo]], spec_keys: Collection[str]) -> None:
    is_given = any("ema_decay" in entry.given.keys() - entry.options for entry in entries)
    is_used = any("ema" in entry.factors["averaging"].values() for entry in entries)
    if (is_given or "ema_decay" in spec_keys) and not is_used:
        raise Invalid("no run has such an average", field="ema_decay", fix="Add `averaging: ema`")


def with_rate(
    entry: Entry[OptimizerInfo], rate: float, spec_keys: Collection[str]
) -> Entry[OptimizerInfo]:
    """For a search that sets the rates itself."""
    for name in RATE_FACTORS:
        if name in spec_keys or name in entry.given:
            fix = "Remove it, and give `min` and `max` in `search`"
            raise Invalid("the search sets the rates", field=name, fix=fix)
    return replace(entry, factors=entry.factors | {"lr": Levels((rate,))})
