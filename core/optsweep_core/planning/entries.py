"""The entries of `optimizer` and `model` in a spec: a name, with levels for its options."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from optsweep_core.domain.components import ComponentInfo
from optsweep_core.domain.errors import Invalid, nearest, shown
from optsweep_core.domain.specs.factors import RECIPE_FACTORS
from optsweep_core.domain.specs.levels import Levels, list_meant, parse_levels
from optsweep_core.domain.text.labels import listed
from optsweep_core.domain.values import Rule, Scalar, squeezed

# Words from other tools that no spelling distance would lead to ours.
SYNONYMS = {
    "learningrate": "lr",
    "learningrates": "lr",
    "stepsize": "lr",
    "epochs": "steps",
    "iterations": "steps",
    "kappa": "condition_number",
    "tol": "tolerance",
    "scheduler": "lr_schedule",
    "lrscheduler": "lr_schedule",
    "maxgradnorm": "clip_norm",
    "gradclip": "clip_norm",
    "budget": "passes",
}


@dataclass(frozen=True)
class Entry[Info: ComponentInfo]:
    info: Info
    given: dict[str, Levels]
    """What the entry itself says."""
    options: dict[str, Levels]
    """Every option, be it given, left to its default or, like a network's width, inherited."""
    factors: dict[str, Levels]
    """Those that an entry may set for itself, and otherwise takes from the rest of the spec."""

    @property
    def size(self) -> int:
        return math.prod(levels.size for levels in (*self.options.values(), *self.factors.values()))

    def document(self) -> Any:
        given = {name: levels.document() for name, levels in self.given.items()}
        return {"name": self.info.name, **given} if given else self.info.name


def named_entries[Info: ComponentInfo](
    factor: str, given: object, catalog: Mapping[str, Info]
) -> Iterator[tuple[Info, dict[Any, Any]]]:
    """Each component that the factor names, with the other keys of its entry."""
    items, example = given if isinstance(given, list) else [given], next(iter(catalog))
    if not items:
        raise Invalid("none is given", field=factor, fix=f"Name one or more, such as {example}")
    for item in items:
        keys = dict(item) if isinstance(item, dict) else {"name": item}
        if not isinstance(name := keys.pop("name", None), str):
            fix = f"Write a name, such as {example}, or {{name: {example}}} with its options"
            raise Invalid("an entry has no name", field=factor, fix=fix)
        yield catalog[known_name(name, catalog, factor)], keys


def parse_entry[Info: ComponentInfo](
    factor: str,
    info: Info,
    keys: Mapping[Any, Any],
    inherited: Mapping[str, tuple[Rule, Levels]],
    continuous: bool = False,
) -> Entry[Info]:
    """`inherited` has the spec's own factors that apply unless the entry sets them."""
    # A plug-in's own option, such as `warmup`, keeps its meaning in that plug-in's entry.
    factor_names = [n for n in inherited if n not in info.options or n in RECIPE_FACTORS]
    rules = info.options | {n: rule for n, (rule, _) in inherited.items() if n not in info.options}
    rules |= {n: rule for n, (rule, _) in inherited.items() if n not in factor_names}
    refuse_unknown(keys, list(rules), info.name, f"{factor}.")
    given = {
        key: parse_levels(keys[key], rules[key], f"{factor}.{key}", continuous) for key in keys
    }
    options = {name: Levels((rule.default,)) for name, rule in info.options.items()}
    factors: dict[str, Levels] = {}
    for name, (_, levels) in inherited.items():
        (factors if name in factor_names else options)[name] = levels
    for name, levels in given.items():
        (options if name in options else factors)[name] = levels
    return Entry(info, given, options, factors)


def points(levels: Mapping[str, Levels]) -> Iterator[dict[str, Scalar]]:
    """Every combination of the values of these options or factors."""
    for point in itertools.product(*(one.values() for one in levels.values())):
        yield dict(zip(levels, point, strict=True))


def known_name(name: object, known: Iterable[str], field: str) -> str:
    """The known name that was meant, whatever its case and its separators."""
    if name in (names := list(known)):
        return str(name)
    for candidate in names:
        if squeezed(candidate) == squeezed(str(name)):
            return candidate
    fix = list_meant(name) if "," in str(name) else None
    raise Invalid(f"{shown(name)} is not known", field=field, fix=fix or nearest(name, names))


def refuse_unknown(keys: Iterable[Any], known: list[str], holder: str, prefix: str = "") -> None:
    for key in keys:
        if key not in known:
            fix = nearest(SYNONYMS.get(squeezed(str(key)), key), known)
            members = [name for name in known if key in (name[:-1], f"{name[:-1]}s")]
            if members[1:] and all(name[-1].isdigit() for name in members):
                fix = f"Give its members apart, as {listed(members)}"
            raise Invalid(f"{holder} has no such key", field=f"{prefix}{str(key)[:60]}", fix=fix)
