"""A figure's panels, legend and key."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl
lazy from matplotlib import colormaps, colors
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from optsweep_core.analysis.figures.options import PAGE_WIDTH
from optsweep_core.analysis.figures.styles import COLOURS, PLAIN, Style, nth_style, optimizer_styles
from optsweep_core.analysis.grouping import ordered, parts
from optsweep_core.domain.text.labels import folded, group_text
from optsweep_core.domain.values import Scalar

# Below this many inches, panels stand above one another.
NARROW = 5.0
MOST_PANELS = 24
MOST_SERIES = 24
# More marks than this are drawn as pixels, even in a vector format.
MOST_VECTOR_MARKS = 2000


class Crowded(Exception):
    """No legible figure holds this table."""

    def __init__(self, count: int, things: str, most: int) -> None:
        super().__init__(
            f"{count:,} {things} are too many to draw: a figure holds {most:,}. "
            "Filter the runs, group by fewer factors, or read the table."
        )


class Palette(NamedTuple):
    optimizers: Sequence[str] = ()
    """The labels of the whole sweep, so that a filter changes no colour."""
    rates: Mapping[str, str] = {}
    """The rate or the span of rates that was chosen for an optimizer, by its label."""


class Canvas:
    def __init__(self, figure: Figure, palette: Palette, width: float = PAGE_WIDTH) -> None:
        self.figure, self.width, self._rates = figure, width, palette.rates
        self.legend: dict[str, Artist] = {}
        self.key: list[str] = []
        """Sentences that say how to read the marks."""
        self._optimizers = optimizer_styles(palette.optimizers)

    def across(self, most: int) -> int:
        """How many panels fit side by side, of so many that would on a page."""
        return 1 if self.width < NARROW else most

    def characters(self, on_a_page: int) -> int:
        return round(on_a_page * self.width / PAGE_WIDTH)

    def with_rate(self, label: str) -> str:
        """An optimizer's label, with the rate that was chosen for it."""
        return f"{label}, lr {self._rates[label]}" if label in self._rates else label

    def grid(self, count: int, columns: int, height: float) -> list[Axes]:
        """Panels in rows of `height` inches."""
        if count > MOST_PANELS:
            raise Crowded(count, "panels", MOST_PANELS)
        rows = math.ceil(count / columns)
        self.figure.set_size_inches(self.width, rows * height + 0.4)
        panels = list(self.figure.subplots(rows, columns, squeeze=False).flat)
        for spare in panels[count:]:
            spare.remove()
        return panels[:count]

    def facets(
        self,
        table: pl.DataFrame,
        by: Sequence[str],
        titles: tuple[str, str],
        *,
        widest: int = 3,
        note: Callable[[pl.DataFrame], str] | None = None,
    ) -> Iterator[tuple[Axes, pl.DataFrame]]:
        """A titled panel for each group, with the x and y titles on the outer ones."""
        table = ordered(table, by)
        count = table.n_unique(by) if by else 1
        columns = math.ceil(count / math.ceil(count / self.across(widest)))
        panels = self.grid(
            count, columns, 2.8 if count <= columns and self.width >= NARROW else 2.0
        )
        for place, (panel, (group, rows)) in enumerate(zip(panels, parts(table, by), strict=True)):
            heading = [folded(group_text(group), self.characters(100) // columns)] if by else []
            panel.set_title("\n".join([*heading, note(rows)] if note else heading))
            if place >= count - columns:
                panel.set_xlabel(titles[0])
            if place % columns == 0:
                panel.set_ylabel(titles[1])
            yield panel, rows

    def styles(self, table: pl.DataFrame, by: Sequence[str]) -> dict[str, Style]:
        """The style of each series, by its label, in the table's order."""
        if not by:
            return {group_text({}): PLAIN}
        groups = ordered(table.select(by).unique(), by)
        if groups.height > MOST_SERIES:
            raise Crowded(groups.height, "series", MOST_SERIES)
        styles, variants = {}, Counter[Scalar]()
        for place, group in enumerate(groups.to_dicts()):
            if "optimizer" not in group:
                styles[group_text(group)] = _level_style(place, groups.height)
                continue
            style = self.optimizer(group["optimizer"])
            if variant := variants[group["optimizer"]]:
                other = nth_style(len(COLOURS) * variant + place)
                style = style._replace(marker=other.marker, dash=other.dash)
            variants[group["optimizer"]] += 1
            styles[group_text(group)] = style
        return styles

    def optimizer(self, label: Scalar) -> Style:
        return self._optimizers.get(str(label), PLAIN)

    def name(self, label: str, artist: Artist) -> None:
        self.legend.setdefault(self.with_rate(label), artist)

    def explain(self, sentence: str) -> None:
        if sentence not in self.key:
            self.key.append(sentence)


def series_and_facets(by: Sequence[str]) -> tuple[list[str], list[str]]:
    """Optimizers share a panel, or else the first factor's levels do. The rest make panels."""
    series = ["optimizer"] if "optimizer" in by else list(by[:1])
    return series, [name for name in by if name not in series]


def _level_style(place: int, count: int) -> Style:
    """The levels of a factor run from dark to light, in colours that no optimizer has."""
    colour = colors.to_hex(colormaps["cividis"](0.9 * place / max(count - 1, 1)))
    return Style(colour, nth_style(place).marker)
