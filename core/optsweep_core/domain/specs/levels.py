"""The values of one factor: a single one, a list or a range."""

import dataclasses
import math
from typing import Any

from optsweep_core.domain.errors import Invalid, nearest, shown
from optsweep_core.domain.values import AUTO, Rule, Scalar, rounded

COUNT = Rule(type="int", ge=1)
SCALE = Rule(type="word", choices=("linear", "log"))
RANGE_KEYS = ("min", "max", "count", "scale")


@dataclasses.dataclass(frozen=True)
class Range:
    """Evenly spaced values, ends included. It knows its size without being expanded."""

    low: Any
    high: Any
    count: int
    log: bool
    whole: bool
    written: dict[str, Any] = dataclasses.field(compare=False)
    """The keys that were given, and no others. With a count added, editing an end would respace
    the values, where it should extend them."""

    def values(self) -> list[Scalar]:
        gaps, span = max(self.count - 1, 1), self.high - self.low
        if self.whole and not self.log:
            return [self.low + (2 * i * span + gaps) // (2 * gaps) for i in range(self.count)]
        low, high = (math.log10(end) if self.log else end for end in (self.low, self.high))
        inner = (low * (1 - i / gaps) + high * (i / gaps) for i in range(1, self.count - 1))
        points = (10**point if self.log else point for point in inner)
        snap = round if self.whole else rounded
        return [self.low, *(min(snap(point), self.high) for point in points), self.high]


@dataclasses.dataclass(frozen=True)
class Levels:
    parts: tuple[Scalar | Range, ...]
    null_word: str = AUTO

    @property
    def size(self) -> int:
        """At least the number of distinct values."""
        return sum(part.count if isinstance(part, Range) else 1 for part in self.parts)

    def values(self) -> tuple[Scalar, ...]:
        spread = (part.values() if isinstance(part, Range) else [part] for part in self.parts)
        return tuple(dict.fromkeys(value for values in spread for value in values))

    def document(self) -> Any:
        """The same levels as a spec spells them."""
        items = [self._part_document(part) for part in self.parts]
        return items[0] if len(items) == 1 else items

    def _part_document(self, part: Scalar | Range) -> Any:
        if isinstance(part, Range):
            return part.written
        return self.null_word if part is None else part


def parse_levels(given: object, rule: Rule, field: str) -> Levels:
    items = given if isinstance(given, list) else [given]
    if not items:
        raise Invalid("the list is empty", field=field, fix="Give at least one value")
    parts = (
        _parse_range(item, rule, field) if isinstance(item, dict) else rule.parse(item, field)
        for item in items
    )
    return Levels(tuple(dict.fromkeys(parts)), rule.null_word)


def _parse_range(given: dict[Any, Any], rule: Rule, field: str) -> Range:
    if rule.type not in ("int", "float", "any"):
        raise Invalid("only numbers take a range", field=field, fix=f"Give {rule.wanted()}")
    for key in given:
        if key not in RANGE_KEYS:
            raise Invalid(f"a range has no {shown(key)}", field=field, fix=nearest(key, RANGE_KEYS))
    low, high = (_range_end(given, end, rule, field) for end in ("min", "max"))
    if low > high:
        raise Invalid(f"min {low:g} is above max {high:g}", field=field, fix="Swap them")
    scale = SCALE.parse(given.get("scale", "linear"), f"{field}.scale")
    log = scale == "log"
    if log and low <= 0:
        raise Invalid("a log range cannot reach 0", field=f"{field}.min", fix="Start above 0")

    whole_steps = int(high) - int(low) + 1
    if "count" in given:
        count: Any = COUNT.parse(given["count"], f"{field}.count")
    elif low == int(low) and high == int(high) and not log:
        count = whole_steps
    else:
        raise Invalid("this range needs a count", field=field, fix="Add one, such as count: 9")
    if count == 1 and low != high:
        raise Invalid("one value cannot span a range", field=f"{field}.count", fix="Give 2 or more")
    whole = rule.type == "int"
    clean = {"min": low, "max": high, "count": count, "scale": scale}
    count = min(count, whole_steps) if whole and not log else count
    return Range(low, high, count, log, whole, {key: clean[key] for key in given})


def _range_end(given: dict[Any, Any], end: str, rule: Rule, field: str) -> int | float:
    value = rule.parse(given[end], f"{field}.{end}") if end in given else None
    if isinstance(value, bool) or not isinstance(value, int | float):
        fix = "Write a range as {min: 1e-4, max: 1, count: 9, scale: log} or {min: 0, max: 19}"
        raise Invalid(f"the range needs a number as its {end}", field=field, fix=fix)
    return value
