"""Figures that give each group a labelled row."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl

from optsweep_core.analysis.figures.axes import level_axis
from optsweep_core.analysis.figures.canvas import Canvas, Crowded
from optsweep_core.analysis.labels import group_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 60


def row_labels(table: pl.DataFrame, by: Sequence[str]) -> list[str]:
    return [group_text(row) for row in table.select(by).to_dicts()] if by else [group_text({})]


def row_panels(canvas: Canvas, labels: Sequence[str], columns: int = 1) -> list["Axes"]:
    """Panels side by side, with the first row at the top."""
    if len(labels) > MOST_ROWS:
        raise Crowded(len(labels), "groups", MOST_ROWS)
    height = len(labels) * (0.26 if len(labels) <= 12 else 0.16) + 0.35
    panels = canvas.grid(columns, columns, height)
    level_axis(panels[0], "y", labels, len(labels))
    for panel in panels:
        panel.set_ylim(len(labels) - 0.5, -0.5)
        panel.tick_params(axis="y", length=0)
    for panel in panels[1:]:
        panel.set_yticks([])
    return panels
