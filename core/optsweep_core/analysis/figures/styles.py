"""Colours and markers. Shape repeats what colour says, for print and for colour-blind readers."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from optsweep_core.analysis.catalog_order import in_catalog_order
from optsweep_core.optimizers import OPTIMIZERS

# From the colour-blind safe sets of Okabe and Ito, and of Paul Tol.
COLOURS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#332288",
    "#999933",
    "#000000",
    "#882255",
    "#999999",
    "#DDCC77",
)
MARKERS = "os^Dv<P>hp*d"
DASHES = ("-", "--", ":", "-.")
HATCHES = ("", "////", "....", "xxxx")
# The first colours are for the optimizers that have a `palette_place`.
RESERVED = 4
# From best to worst, blue to red.
OUTCOME_COLOURS = {
    "converged": "#2B6CA8",
    "improving": "#A9CFE5",
    "stalled": "#DDDDDD",
    "transient": "#F9D28A",
    "diverged": "#C8463C",
}
INK, FAINT, RULE = "#222222", "#666666", "#E3E3E3"


# Keyword arguments for one of matplotlib's marks.
Look = dict[str, Any]


class Style(NamedTuple):
    colour: str
    marker: str
    dash: str = "-"
    hatch: str = ""


PLAIN = Style("#555555", "o")


def nth_style(place: int) -> Style:
    lap, step = divmod(place, len(COLOURS))
    marker = MARKERS[(step + 5 * lap) % len(MARKERS)]
    return Style(COLOURS[step], marker, DASHES[lap % len(DASHES)], HATCHES[lap % len(HATCHES)])


def optimizer_styles(labels: Iterable[str]) -> dict[str, Style]:
    order = in_catalog_order(labels)
    places: dict[str, int] = {}
    for label in order:
        place = OPTIMIZERS[label].palette_place if label in OPTIMIZERS else None
        if place is not None and place not in places.values():
            places[label] = place
    taken = set(places.values())
    # Others take a reserved colour only once the rest are used up.
    first_lap = [*range(RESERVED, len(COLOURS)), *range(RESERVED)]
    free = (place for place in (*first_lap, *range(len(COLOURS), len(order))) if place not in taken)
    return {label: nth_style(places[label] if label in places else next(free)) for label in order}


def text_on(colour: str) -> str:
    """Ink or white, whichever reads on this colour."""
    return INK if sum(bytes.fromhex(colour[1:])) > 380 else "white"
