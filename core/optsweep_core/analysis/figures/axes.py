"""Scales for an axis.

A log axis is a linear axis of base-10 logarithms. matplotlib's own overflows on the losses
of diverging runs, and its many minor ticks take longer to draw than the rest of a figure.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes
lazy from matplotlib.ticker import MaxNLocator, PercentFormatter, ScalarFormatter

from optsweep_core.analysis.figures.canvas import Canvas, Crowded
from optsweep_core.analysis.figures.options import PAGE_WIDTH, FigureOptions
from optsweep_core.analysis.figures.styles import Look
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.text.labels import number_text, power_text, shortened

Side = Literal["x", "y"]
# How many characters of tick labels fit across the whole figure.
CHARACTERS_ACROSS = 95
MOST_LEVELS = 2000
STRIP = 0.1
# An axis carries its kind as its id, so that a range of values can be set on it later.
LOGARITHMIC, LEVELS, SHARES, WORK_UNIT = "logarithmic", "levels", "shares", "work-"


def logs(values: pl.Series | np.ndarray) -> np.ndarray:
    """Minus infinity for zero, and NaN for null."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.log10(np.asarray(values, dtype=float)))


def span(*places: np.ndarray, least: float = 1.0) -> tuple[float, float]:
    """Limits that hold every finite value, with a margin, and are at least so far apart."""
    values = np.concatenate([np.ravel(part) for part in places])
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    margin = max(0.06 * (high - low), (least - (high - low)) / 2)
    return low - margin, high + margin


def log_axis(panel: Axes, side: Side, limits: tuple[float, float], most: int = 8) -> None:
    low, high = limits
    ticks: list[float]
    if high - low < most / 4 or math.floor(high) <= math.ceil(low):
        decades = range(math.floor(low), math.ceil(high))
        ticks = [power + math.log10(lead) for power in decades for lead in (1, 2, 5)]
        ticks = [tick for tick in ticks if low <= tick <= high]
        labels = [number_text(10 ** min(tick, 308)) for tick in ticks]
    else:
        stride = math.ceil((high - low) / most)
        powers = range(math.ceil(low / stride) * stride, math.floor(high) + 1, stride)
        plain = low > -4 and high < 5
        ticks = list(powers)
        labels = [number_text(10.0**power) if plain else power_text(power) for power in powers]
    if len(ticks) < 2:
        ticks, labels = [low, high], [number_text(10 ** min(end, 308), 2) for end in limits]
    _scale(panel, side, ticks, labels, limits)
    panel.grid(axis=side)
    _axis(panel, side).set_gid(LOGARITHMIC)


def in_strip(low: float, high: float, lane: float = 0.5) -> float:
    """A place in the strip past these limits, at a share of its breadth."""
    return high + STRIP * (high - low) * lane


def add_strip(panel: Axes, side: Side, label: str = "") -> None:
    """A shaded strip past the end of an axis, for runs that have no place on it."""
    low, high = panel.get_xlim() if side == "x" else panel.get_ylim()
    end = high + STRIP * (high - low)
    (panel.axvspan if side == "x" else panel.axhspan)(high, end, color="#F1F1F1", lw=0, zorder=0)
    (panel.set_xlim if side == "x" else panel.set_ylim)(low, end)
    if label and panel.get_ylabel():
        place: Look = {"transform": panel.get_yaxis_transform(), "ha": "right", "va": "center"}
        panel.text(0, in_strip(low, high), f"{label} ", size=6, **place)


def share_axis(
    panel: Axes, side: Side, top: float = 1.02, *, ticks: int = 5, last: float = 1.0
) -> None:
    shares = np.linspace(0, last, ticks).tolist()
    _scale(panel, side, shares, [f"{share:.0%}" for share in shares], (0, top))
    _axis(panel, side).set_gid(SHARES)
    panel.grid(axis=side)


def level_axis(panel: Axes, side: Side, labels: Sequence[str], rows: int = 12) -> None:
    """A level at each whole number, labelled as densely as fits. `rows` fit up the y axis."""
    if len(labels) > MOST_LEVELS:
        raise Crowded(len(labels), "levels on an axis", MOST_LEVELS)
    texts = [shortened(label, 26) if side == "x" else label for label in labels]
    across = CHARACTERS_ACROSS * panel.get_position().width / 0.775
    across *= panel.get_figure(root=True).get_figwidth() / PAGE_WIDTH  # type: ignore[union-attr]

    def width(stride: int) -> int:
        return max(map(len, texts[::stride]))

    def fits(stride: int) -> bool:
        count = math.ceil(len(texts) / stride)
        return count <= max(rows if side == "y" else across / (width(stride) + 1.5), 1)

    stride, font = next(filter(fits, range(1, len(texts) + 1))), dict[str, Any]()
    if stride > 1 and side == "x" and any(text[0].isalpha() for text in texts[:-1]):
        # A name cannot be told from its neighbours, as a number can.
        stride = math.ceil(2.5 * len(texts) / across)
        font = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    elif stride > 1 and side == "y" and texts[0][0].isalpha():
        stride, font = math.ceil(len(texts) / (1.6 * rows)), {"size": 5.5}
    elif stride > 1:
        # The shortest labels are the round numbers.
        stride = min(
            filter(fits, range(stride, stride * 3 // 2 + 1)), key=lambda s: max(width(s), 5)
        )
    ticks = list(range(0, len(texts), stride))
    _scale(panel, side, ticks, texts[::stride], (-0.5, len(texts) - 0.5), **font)
    _axis(panel, side).set_gid(LEVELS)


def work_axis(panel: Axes, limits: tuple[float, float], unit: float) -> None:
    """A log axis that also has zero: a value's place on it is log(1 + value/unit)."""
    low, high = (end / unit for end in limits)
    decades = range(0, int(np.log10(max(high, 1))) + 1, 1 + int(high >= 1e5))
    ticks = np.array([0, *(10**power for power in decades)])
    panel.set_xticks(np.log1p(ticks), map(number_text, ticks * unit))
    panel.set_xlim(np.log1p(low), np.log1p(high))
    panel.xaxis.set_gid(f"{WORK_UNIT}{float(unit)}")


def adjust_axes(canvas: Canvas, options: FigureOptions) -> None:
    """Give every panel the titles and the ranges that were asked for."""
    sides: tuple[tuple[Side, Any, Any], ...] = (
        ("x", options.x_label, options.x_range),
        ("y", options.y_label, options.y_range),
    )
    for side, label, ends in sides:
        axes = [_axis(panel, side) for panel in canvas.figure.axes]
        if label is not None:
            for axis in [axis for axis in axes if axis.get_label_text()] or axes[:1]:
                axis.set_label_text(label)
        if ends is not None:
            for panel in canvas.figure.axes:
                _set_range(panel, side, *ends)
            canvas.explain(f"What lies outside the chosen range of {side} is not shown.")


def _set_range(panel: Axes, side: Side, low: float, high: float) -> None:
    axis, field = _axis(panel, side), f"{side}_range"
    kind = axis.get_gid() or ""
    if kind == LEVELS:
        raise Invalid("this axis lists levels", field=field, fix="Filter the runs instead")
    if (kind == LOGARITHMIC and low <= 0) or (kind.startswith(WORK_UNIT) and low < 0):
        raise Invalid("this axis is logarithmic", field=field, fix="Start it above 0")
    if kind == LOGARITHMIC:
        log_axis(panel, side, (math.log10(low), math.log10(high)), most=6)
    elif kind.startswith(WORK_UNIT):
        work_axis(panel, (low, high), float(kind.removeprefix(WORK_UNIT)))
    else:
        axis.set_major_locator(MaxNLocator(5))
        axis.set_major_formatter(PercentFormatter(1) if kind == SHARES else ScalarFormatter())
        (panel.set_xlim if side == "x" else panel.set_ylim)(low, high)
    for mark in (*panel.lines, *panel.collections):
        mark.set_clip_on(True)


def _axis(panel: Axes, side: Side) -> Any:
    return panel.xaxis if side == "x" else panel.yaxis


def _scale(
    panel: Axes,
    side: Side,
    ticks: Sequence[float],
    labels: Sequence[str],
    limits: tuple[float, float],
    **font: Any,
) -> None:
    _axis(panel, side).set_ticks(ticks, labels, **font)
    (panel.set_xlim if side == "x" else panel.set_ylim)(limits)


class Scale(NamedTuple):
    """How a measure is placed on an axis."""

    logarithmic: bool = True

    @classmethod
    def suiting(cls, metric: str, *values: pl.Series | np.ndarray) -> Scale:
        """Accuracies lie close together, and a negative number has no logarithm."""
        negative = any((np.asarray(part, dtype=float) < 0).any() for part in values)
        return cls(not (negative or metric.endswith("accuracy")))

    def places(self, values: pl.Series | np.ndarray) -> np.ndarray:
        return logs(values) if self.logarithmic else np.asarray(values, dtype=float)

    def span(self, *places: np.ndarray) -> tuple[float, float]:
        return span(*places, least=1.0 if self.logarithmic else 0.02)

    def axis(self, panel: Axes, limits: tuple[float, float], most: int = 8) -> None:
        if self.logarithmic:
            log_axis(panel, "y", limits, most)
        else:
            panel.set_ylim(limits)
            panel.locator_params(axis="y", nbins=most)
            panel.grid(axis="y")
