"""Figures of one value for each group: a factor along x, a series for each optimizer."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes
lazy from matplotlib.patches import Patch

from optsweep_core.analysis.figures.axes import (
    Scale,
    add_strip,
    in_strip,
    level_axis,
    share_axis,
)
from optsweep_core.analysis.figures.canvas import Canvas
from optsweep_core.analysis.figures.options import PAGE_WIDTH
from optsweep_core.analysis.figures.styles import FAINT, RULE, Look, Style
from optsweep_core.analysis.grouping import ordered, parts
from optsweep_core.domain.text.labels import axis_title, group_text, level_text, percent

# Places across the whole figure: past the first there is no room for counts, past the second
# none for series to stand side by side.
MOST_LABELLED, MOST_SLOTS = 30, 80
BACKING = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
INTERVALS = "Whiskers are 95% intervals over seeds."


class Series(NamedTuple):
    panel: "Axes"  # noqa: UP037 - a NamedTuple evaluates its annotations, which would import it
    rows: pl.DataFrame
    x: np.ndarray
    style: Style
    label: str | None
    width: float
    """Of a bar. Zero where levels are so many that the series is a line."""
    roomy: bool
    lane: float
    """Where in the top strip its marks go. Series that are lines would else hide one another's."""


def draw_rates(canvas: Canvas, table: pl.DataFrame, by: list[str]) -> None:
    for series in arranged(canvas, table, by, "Divergence rate"):
        panel, rows, x, style, label, width, roomy, _ = series
        rate, low, high = (
            rows[f"divergence_rate{end}"].to_numpy() for end in ("", "_low", "_high")
        )
        if width:
            bars = panel.bar(x, rate, 0.9 * width, color=style.colour, **_hatching(style))
            artist = bars[0]
            # A rate of zero is a result, and must not look like a missing bar.
            panel.hlines(0 * x, x - 0.45 * width, x + 0.45 * width, style.colour, lw=1.5, zorder=3)
        else:
            (artist,) = panel.plot(x, rate, color=style.colour, clip_on=False, **_line(series))
        _intervals(canvas, series, low, high, "#444444")
        if roomy:
            counts = zip(x, rate, rows["diverged"], rows["runs"], strict=True)
            for place, top, diverged, runs in counts:
                text = _fraction(diverged, runs)
                panel.text(place, top + 0.02, text, ha="center", va="bottom", size=6, bbox=BACKING)
        if label:
            canvas.name(label, artist)
    for panel in canvas.figure.axes:
        share_axis(panel, "y", 1.08)


def draw_means(
    canvas: Canvas, table: pl.DataFrame, by: list[str], title: str, metric: str = ""
) -> None:
    scale = Scale.suiting(metric, table["mean"], table["median"])
    shown = ("mean", "median", "mean_high") + (() if scale.logarithmic else ("mean_low",))
    bottom, top = scale.span(*(scale.places(table[name]) for name in shown))
    for series in arranged(canvas, table, by, title):
        panel, rows, x, style, label, width, *_ = series
        mean, median, low, high = (
            np.maximum(scale.places(rows[name]), bottom)
            for name in ("mean", "median", "mean_low", "mean_high")
        )
        look: Look = {"marker": style.marker, "ls": "none"} if width else _line(series)
        (artist,) = panel.plot(x, mean, color=style.colour, zorder=3, clip_on=False, **look)
        if width and (np.abs(mean - median) > 1e-9).any():
            panel.vlines(x, mean, median, style.colour, ls=":", lw=0.6)
            panel.plot(x, median, "_", color=style.colour, ms=7, mew=1.3)
            canvas.explain("Points are means and dashes are medians.")
        _intervals(canvas, series, low, high, style.colour)
        if scale.logarithmic and (rows["mean"] == 0).any():
            canvas.explain("A point on the bottom edge is exactly zero.")
        _exclusions(canvas, series, in_strip(bottom, top, series.lane))
        if label:
            canvas.name(label, artist)
    for panel in canvas.figure.axes:
        scale.axis(panel, (bottom, top))
        if table["mean"].is_null().all():
            panel.set_yticks([])
        if table["excluded"].sum():
            add_strip(panel, "y", "left out")


def _line(series: Series) -> Look:
    """Markers keep a value between two gaps in sight, until they would bury the line."""
    marker = series.style.marker if len(series.x) <= MOST_SLOTS else ""
    return {"ls": series.style.dash, "marker": marker, "ms": 2.5}


def _fraction(part: int, whole: int) -> str:
    return f"{part}/{whole}" if whole < 100 else percent(part / whole)


def _hatching(style: Style) -> Look:
    return {"hatch": style.hatch, "edgecolor": "white", "linewidth": 0} if style.hatch else {}


def _exclusions(canvas: Canvas, series: Series, strip: float) -> None:
    panel, rows, x, style, *_ = series
    runs, excluded = rows["runs"].to_numpy(), rows["excluded"].to_numpy()
    gone = rows["diverged"].to_numpy() == runs
    size = 6 if series.width else 3.5
    if gone.any():
        panel.plot(
            x[gone], np.full(gone.sum(), strip), "x", color=style.colour, ms=size, mew=size / 4
        )
        canvas.explain("× marks a group in which all runs diverged.")
    some = (excluded > 0) & ~gone
    if some.any() and series.roomy:
        for place, left_out, total in zip(x[some], excluded[some], runs[some], strict=True):
            text = _fraction(left_out, total)
            panel.text(place, strip, text, ha="center", va="center", size=6, color=FAINT)
        canvas.explain("The top strip gives the runs left out of each mean.")
    elif some.any():
        heights = size * (0.3 + 1.2 * excluded[some] / runs[some])
        panel.scatter(x[some], np.full(some.sum(), strip), heights**2, style.colour, marker="|")
        canvas.explain("Ticks in the top strip grow with the share of runs left out of each mean.")


def _intervals(
    canvas: Canvas, series: Series, low: np.ndarray, high: np.ndarray, colour: str
) -> None:
    if np.isnan(low).all():
        return
    if series.width:
        series.panel.vlines(series.x, low, high, colour, lw=0.7)
        canvas.explain(INTERVALS)
    else:
        series.panel.fill_between(series.x, low, high, color=series.style.colour, alpha=0.15, lw=0)
        canvas.explain("Bands are 95% intervals over seeds.")


def arranged(
    canvas: Canvas, table: pl.DataFrame, by: Sequence[str], y_title: str
) -> Iterator[Series]:
    """A factor along x, optimizers or else the next factor as series, and the rest as panels."""
    rest = [name for name in by if name != "optimizer"]
    along = rest[:1] or list(by)
    series = ["optimizer"] if "optimizer" in by else rest[1:2]
    facets = [name for name in rest[1:] if name not in series]
    apart = series != along and bool(series)

    styles = canvas.styles(table, series)
    levels = ordered(table.select(along).unique(), along).to_series().to_list() if along else []
    places = {level: place for place, level in enumerate(levels)}
    labels = [level_text(along[0], level) for level in levels] or [group_text({})]
    slots = len(labels) * (len(styles) + 1 if apart else 1)
    widest = 3 if slots <= MOST_SLOTS / 3 else 2
    titles = (axis_title(along[0]) if along else "", y_title)

    table = ordered(table, along)
    for panel, panel_rows in canvas.facets(table, facets, titles, widest=widest):
        crowd = slots * panel.get_gridspec().ncols * PAGE_WIDTH / canvas.width  # type: ignore[union-attr]
        width = min(0.84 / (len(styles) if apart else 1), 0.15 * len(labels))
        width *= crowd <= MOST_SLOTS
        level_axis(panel, "x", labels)
        for label in labels if along == ["optimizer"] else ():
            if canvas.with_rate(label) != label:
                canvas.name(label, Patch(color=canvas.optimizer(label).colour))
        if apart and width:
            between = np.arange(1, len(labels)) - 0.5
            panel.vlines(between, 0, 1, RULE, lw=0.5, transform=panel.get_xaxis_transform())
        found = {group_text(group): rows for group, rows in parts(panel_rows, series)}
        for place, (label, style) in enumerate(styles.items()):
            if (rows := found.get(label)) is not None:
                x = np.array([places[level] for level in rows[along[0]]] if along else [0], float)
                x += (place - (len(styles) - 1) / 2) * width if apart else 0
                named = label if apart else None
                lane = 0.5 if width or not apart else (place + 0.5) / len(styles)
                yield Series(panel, rows, x, style, named, width, crowd <= MOST_LABELLED, lane)
