"""What a user may choose of a figure, to fit it into a paper."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.values import NONE, Rule

PAGE_WIDTH = 7.0
WIDTHS = {"column": 3.3, "text": 5.5, "page": PAGE_WIDTH}
INCHES = Rule(type="float", ge=2.5, le=20)
NUMBER, TEXT, SWITCH = Rule(type="float"), Rule(type="text"), Rule(type="bool")


def _described(default: Any, description: str) -> Any:
    return field(default=default, metadata={"description": description})


@dataclass(frozen=True)
class FigureOptions:
    figure_width: float = _described(PAGE_WIDTH, "`column`, `text`, `page`, or a number of inches")
    title: str | None = _described(None, "A title of your own, or `none`")
    caption: bool = _described(True, "`none` leaves out the small print below")
    x_label: str | None = _described(None, "The x axis's title, or `none`")
    y_label: str | None = _described(None, "The y axis's title, or `none`")
    x_range: tuple[float, float] | None = _described(None, "The x axis's ends, such as `0,50`")
    y_range: tuple[float, float] | None = _described(None, "The y axis's ends, such as `1e-8,1`")

    @classmethod
    def among(cls, query: Mapping[str, str]) -> Self:
        """It passes over the query's other parameters."""
        given = {
            name: query[name].strip() for name in FIGURE_OPTIONS if query.get(name, "").strip()
        }
        return cls(**{name: _parsed(name, text) for name, text in given.items()})


FIGURE_OPTIONS: dict[str, str] = {
    one.name: one.metadata["description"] for one in fields(FigureOptions)
}


def _parsed(name: str, text: str) -> Any:
    is_none = text.lower() in (NONE, "false")
    if name == "figure_width":
        try:
            return WIDTHS.get(text.lower()) or INCHES.parse(text, name)
        except Invalid as error:
            error.fix = f"Give {', '.join(WIDTHS)}, or {INCHES.ge:g} to {INCHES.le:g} inches"
            raise
    if name == "caption":
        return not is_none and SWITCH.parse(text, name)
    if name.endswith("_range"):
        ends: list[Any] = [NUMBER.parse(end, name) for end in text.split(",")]
        if len(ends) != 2 or not -1e300 < ends[0] < ends[1] < 1e300:
            fix = "Give the lower end and then the upper, as in 0.001,10"
            raise Invalid(f"{shown(text)} is no range", field=name, fix=fix)
        return tuple(ends)
    return "" if is_none else TEXT.parse(text, name)
