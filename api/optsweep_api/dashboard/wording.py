"""How a page spells names and times."""

from datetime import UTC, datetime, timedelta

from optsweep_core.domain.text.labels import axis_title

SPANS = {"d": 86400, "h": 3600, "min": 60}


def heading(name: str) -> str:
    return axis_title(name).replace(" lr", " learning rate")


def duration(span: timedelta) -> str:
    seconds = max(span.total_seconds(), 0)
    for unit, length in SPANS.items():
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.{0 if seconds >= 10 else 1}f} s"


def ago(moment: datetime) -> str:
    span = datetime.now(UTC) - moment
    return "just now" if span < timedelta(seconds=10) else f"{duration(span)} ago"
