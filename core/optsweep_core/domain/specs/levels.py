"""The values of one factor: a single one, a list or a range."""

import dataclasses
import math
import re
from typing import Any

from optsweep_core.domain.errors import Invalid, nearest, shown
from optsweep_core.domain.values import AUTO, Rule, Scalar, rounded

COUNT = Rule(type="int", ge=1)
SCALE = Rule(type="word", choices=("linear", "log"))
NUMBER = r"\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
RANGE_KEYS = ("min", "max", "count", "scale")


@dataclasses.dataclass(frozen=True)
class Range:
    """Evenly spaced values, ends included. It knows its size without being expanded."""

    low: Any
    high: Any
    count: int
    """0 for a continuous range, whose values are only its ends."""
    log: bool
    whole: bool
    written: dict[str, Any] = dataclasses.field(compare=False)
    """The keys that were given, and no others. With a count added, editing an end would respace
    the values, where it should extend them."""

    def values(self) -> list[Scalar]:
        if not self.count:
            return [self.low, self.high]
        gaps, span = max(self.count - 1, 1), self.high - self.low
        if self.whole and not self.log:
            return [self.low + (2 * i * span + gaps) // (2 * gaps) for i in range(self.count)]
        low, high = (math.log10(end) if self.log else end for end in (self.low, self.high))
        inner = (low * (1 - i / gaps) + high * (i / gaps) for i in range(1, self.count - 1))
        points = (10**point if self.log else point for point in inner)
        snap = round if self.whole else rounded
        return [self.low, *(min(snap(point), self.high) for point in points), self.high]

    def value_at(self, place: float) -> Scalar:
        """Of a continuous range, from 0 to 1. It is rounded to about 1/10,000 of the range."""
        low, high = self._ends()
        value = low + place * (high - low)
        step = (high - low) / 1e4 * (math.exp(value) if self.log else 1)
        value = math.exp(value) if self.log else value
        value = round(value) if self.whole else round(value, -math.floor(math.log10(step)))
        return min(max(value, self.low), self.high)

    def place_of(self, value: float) -> float:
        low, high = self._ends()
        return min(max(((math.log(value) if self.log else value) - low) / (high - low), 0), 1)

    def _ends(self) -> tuple[float, float]:
        """A whole number stands for all that rounds to it."""
        low, high = self.low - self.whole / 2, self.high + self.whole / 2
        return (math.log(low), math.log(high)) if self.log else (low, high)


@dataclasses.dataclass(frozen=True)
class Levels:
    parts: tuple[Scalar | Range, ...]
    null_word: str = AUTO

    @property
    def size(self) -> int:
        """At least the number of distinct values."""
        return sum(part.count or 2 if isinstance(part, Range) else 1 for part in self.parts)

    def values(self) -> tuple[Scalar, ...]:
        spread = (part.values() if isinstance(part, Range) else [part] for part in self.parts)
        return tuple(dict.fromkeys(value for values in spread for value in values))

    @property
    def varies(self) -> bool:
        return self.size > 1 and (self.size > 1000 or len(self.values()) > 1)

    @property
    def continuous(self) -> Range | None:
        first = self.parts[0]
        return first if isinstance(first, Range) and not first.count else None

    def document(self) -> Any:
        """The same levels as a spec spells them."""
        items = [self._part_document(part) for part in self.parts]
        return items[0] if len(items) == 1 else items

    def _part_document(self, part: Scalar | Range) -> Any:
        if isinstance(part, Range):
            return part.written
        return self.null_word if part is None else part


def parse_levels(given: object, rule: Rule, field: str, continuous: bool = False) -> Levels:
    """Where a search can take them, ranges with no count are `continuous`."""
    items = given if isinstance(given, list) else [given]
    if not items:
        raise Invalid("the list is empty", field=field, fix="Give at least one value")
    parts = (
        _parse_range(item, rule, field, continuous and len(items) == 1)
        if isinstance(item, dict)
        else _parse_value(item, rule, field)
        for item in items
    )
    return Levels(tuple(dict.fromkeys(parts)), rule.null_word)


def list_meant(text: object) -> str | None:
    """The fix for values between commas or spaces, with no brackets around them."""
    parts = _parts(text) if isinstance(text, str) else []
    return f"For several, write a list: [{', '.join(parts)}]" if 1 < len(parts) < 50 else None


def _parts(text: str) -> list[str]:
    return re.split(r"[\s,;]+", text.strip(" ,;"))


def _parse_value(given: object, rule: Rule, field: str) -> Scalar:
    try:
        return rule.parse(given, field)
    except Invalid as refusal:
        text = str(given)[:300].strip()
        if ends := re.fullmatch(rf"({NUMBER})\s*(?:[-–:]|\.\.+|to)\s*({NUMBER})", text):
            rest = "" if rule.type == "int" else ", count: 5"
            refusal.fix = f"For a range, write {{min: {ends[1]}, max: {ends[2]}{rest}}}"
        elif isinstance(given, str) and (fix := list_meant(text)) and _are_valid(text, rule):
            refusal.fix = fix
            if re.fullmatch(r"\d+,\d+", text):
                one = text.replace(",", "" if rule.type == "int" else ".")
                refusal.fix = f"For one number, write {one}. {fix}"
        raise


def _are_valid(text: str, rule: Rule) -> bool:
    """Whether each of the values in it is, so that `12 kg` is not taken for a list."""
    try:
        parse_levels(_parts(text), rule, "")
    except Invalid:
        return False
    return True


def _parse_range(given: dict[Any, Any], rule: Rule, field: str, continuous: bool) -> Range:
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
    elif continuous and low < high:
        count = 0
    elif low == int(low) and high == int(high) and not log:
        count = whole_steps
    else:
        raise Invalid("this range needs a count", field=field, fix="Add one, such as count: 9")
    if count == 1 and low != high:
        raise Invalid("one value cannot span a range", field=f"{field}.count", fix="Give 2 or more")
    # A plug-in's option whose default is whole may be a count. Whole ends keep it so.
    whole = rule.type == "int" or (
        not count and type(rule.default) is type(low) is type(high) is int
    )
    clean = {"min": low, "max": high, "count": count, "scale": scale}
    count = min(count, whole_steps) if whole and not log else count
    return Range(low, high, count, log, whole, {key: clean[key] for key in given})


def _range_end(given: dict[Any, Any], end: str, rule: Rule, field: str) -> int | float:
    value = rule.parse(given[end], f"{field}.{end}") if end in given else None
    if isinstance(value, bool) or not isinstance(value, int | float):
        fix = "Write a range as {min: 1e-4, max: 1, count: 9, scale: log} or {min: 0, max: 19}"
        raise Invalid(f"the range needs a number as its {end}", field=field, fix=fix)
    return value
