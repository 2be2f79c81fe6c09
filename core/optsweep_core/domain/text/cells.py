"""The one place where a summary's cells become text. Each medium only lays that text out."""

from collections.abc import Mapping
from typing import NamedTuple

from optsweep_core.domain.service.replies import Column
from optsweep_core.domain.text.labels import level_text, number_text, percent
from optsweep_core.domain.values import Scalar

ABSENT = "–"


class Cell(NamedTuple):
    value: str
    interval: tuple[str, str] | None = None
    basis: str | None = None
    """For seconds: whether they were measured or projected."""

    def __str__(self) -> str:
        # The dash keeps an interval on one line where a cell is wrapped.
        # Beside a minus sign, it would be misread.
        interval = None
        if self.interval:
            interval = (
                f"[{(', ' if self.interval[0].startswith('-') else '–').join(self.interval)}]"
            )
        return " ".join(filter(None, [self.value, interval, self.basis]))


def measure_text(value: Scalar, digits: int = 3) -> str:
    """A value that was measured or counted, as opposed to a factor's level."""
    if value is None:
        return ABSENT
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return number_text(value, digits)
    return f"{value:,}" if isinstance(value, int) else value


def format_cell(column: Column, row: Mapping[str, Scalar]) -> Cell:
    value = row[column.name]
    if column.kind == "factor":
        return Cell(level_text(column.name, value))
    if value is None:
        return Cell(ABSENT)

    def text(one: Scalar) -> str:
        is_share = column.kind == "share" and isinstance(one, int | float)
        return percent(float(one or 0)) if is_share else measure_text(one)

    interval = None
    if column.interval:
        low, high = row[f"{column.name}_low"], row[f"{column.name}_high"]
        if low is not None and high is not None and low != high:
            interval = text(low), text(high)
    basis = row.get("seconds_basis") if column.kind == "seconds" else None
    return Cell(text(value), interval, str(basis) if basis else None)
