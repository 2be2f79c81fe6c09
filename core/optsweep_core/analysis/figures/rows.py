"""Figures that give each group a labelled row."""

from collections.abc import Iterable, Sequence

import polars as pl
lazy from matplotlib.axes import Axes

from optsweep_core.analysis.figures.axes import level_axis
from optsweep_core.analysis.figures.canvas import Canvas, Crowded
from optsweep_core.domain.text.labels import group_text

MOST_ROWS = 60


def row_labels(table: pl.DataFrame, by: Sequence[str]) -> list[str]:
    return [group_text(row) for row in table.select(by).to_dicts()] if by else [group_text({})]


def row_panels(canvas: Canvas, labels: Sequence[str], columns: int = 1) -> list[Axes]:
    """Panels side by side, with the first row at the top."""
    if len(labels) > MOST_ROWS:
        raise Crowded(len(labels), "groups", MOST_ROWS)
    height = len(labels) * min(0.16 + 0.8 / len(labels), 0.45) + 0.3
    panels = canvas.grid(columns, columns, height)
    level_axis(panels[0], "y", labels, len(labels))
    for panel in panels:
        panel.set_ylim(len(labels) - 0.5, -0.5)
        panel.tick_params(axis="y", length=0)
    for panel in panels[1:]:
        panel.set_yticks([])
    return panels


def value_column(panel: Axes, texts: Iterable[str]) -> None:
    """Each row's value, to the right of the panel, where no whisker can be taken for it."""
    for place, text in enumerate(texts):
        panel.text(1.02, place, text, transform=panel.get_yaxis_transform(), va="center", size=7)
