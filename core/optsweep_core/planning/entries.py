"""The entries of `optimizer` and `model` in a spec: a name, with levels for its options."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from optsweep_core.domain.components import ComponentInfo
from optsweep_core.domain.errors import Invalid, nearest, shown
from optsweep_core.domain.specs.levels import Levels, parse_levels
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
}


@dataclass(frozen=True)
class Entry[Info: ComponentInfo]:
    info: Info
    given: dict[str, Levels]
    """What the entry itself says."""
    levels: dict[str, Levels]
    """The same, with defaults and with the factors that it takes from the rest of the spec."""

    @property
    def size(self) -> int:
        return math.prod(levels.size for levels in self.levels.values())

    def points(self, names: Iterable[str]) -> Iterator[dict[str, Scalar]]:
        """Every combination of the values of these options or factors."""
        values = {name: self.levels[name].values() for name in names}
        for point in itertools.product(*values.values()):
            yield dict(zip(values, point, strict=True))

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
) -> Entry[Info]:
    """`inherited` has the spec's own factors that apply unless the entry sets them."""
    rules = info.options | {name: rule for name, (rule, _) in inherited.items()}
    refuse_unknown(keys, list(rules), info.name, f"{factor}.")
    given = {key: parse_levels(keys[key], rules[key], f"{factor}.{key}") for key in keys}
    defaults = {name: Levels((rule.default,)) for name, rule in info.options.items()}
    defaults |= {name: levels for name, (_, levels) in inherited.items()}
    return Entry(info, given, defaults | given)


def known_name(name: object, known: Iterable[str], field: str) -> str:
    """The known name that was meant, whatever its case and its separators."""
    if name in (names := list(known)):
        return str(name)
    for candidate in names:
        if squeezed(candidate) == squeezed(str(name)):
            return candidate
    raise Invalid(f"{shown(name)} is not known", field=field, fix=nearest(name, names))


def refuse_unknown(keys: Iterable[Any], known: list[str], holder: str, prefix: str = "") -> None:
    for key in keys:
        if key not in known:
            fix = nearest(SYNONYMS.get(squeezed(str(key)), key), known)
            raise Invalid(f"{holder} has no such key", field=f"{prefix}{str(key)[:60]}", fix=fix)
