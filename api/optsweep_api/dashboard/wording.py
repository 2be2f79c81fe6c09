"""How a page spells names, values and times."""

from datetime import UTC, datetime, timedelta

from optsweep_core.analysis.labels import axis_title, level_text, number_text, percent
from optsweep_core.domain.fields import Scalar, value_text

ABSENT = "–"
SHARES = ("_rate", "share", "agreement")
SPANS = {"d": 86400, "h": 3600, "min": 60}


def heading(name: str) -> str:
    return axis_title(name).replace(" lr", " learning rate")


def level(value: Scalar, factor: str) -> str:
    """A factor's value. Whole numbers are never rounded, so that neighbours stay apart."""
    whole = not isinstance(value, str) and factor != "seed" and value_text(value).isdigit()
    return f"{value:,.0f}" if whole else level_text(factor, value)


def cell(value: Scalar, name: str = "", digits: int = 3) -> str:
    """A measured value. Its name tells whether it is a share."""
    if value is None:
        return ABSENT
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return percent(value) if name.endswith(SHARES) else number_text(value, digits)
    return f"{value:,}" if isinstance(value, int) else value


def duration(span: timedelta) -> str:
    seconds = max(span.total_seconds(), 0)
    for unit, length in SPANS.items():
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.{0 if seconds >= 10 else 1}f} s"


def ago(moment: datetime) -> str:
    span = datetime.now(UTC) - moment
    return "just now" if span < timedelta(seconds=10) else f"{duration(span)} ago"
