"""Figures that give each group a labelled row."""

from collections.abc import Iterable, Sequence

import polars as pl
lazy from matplotlib.axes import Axes

from optsweep_core.analysis.figures.axes import level_axis
from optsweep_core.analysis.figures.canvas import Canvas, Crowded
from optsweep_core.domain.text.labels import folded, group_text

MOST_ROWS = 60


def row_labels(table: pl.DataFrame, by: Sequence[str]) -> list[str]:
    return [group_text(row) for row in table.select(by).to_dicts()] if by else [group_text({})]


def row_panels(canvas: Canvas, labels: Sequence[str], count: int = 1) -> list[Axes]:
    """Panels with the first row at the top, side by side where there is room."""
    if len(labels) > MOST_ROWS:
        raise Crowded(len(labels), "groups", MOST_ROWS)
    columns, texts = canvas.across(count), fitted_labels(canvas, labels)
    panels = canvas.grid(count, columns, rows_height(texts) + 0.3 * (count > columns))
    for place, panel in enumerate(panels):
        label_rows(panel, texts, is_first=not place % columns)
    return panels


def fitted_labels(canvas: Canvas, labels: Sequence[str]) -> list[str]:
    """A long label takes more lines, so that nothing is cut from it."""
    return [folded(canvas.with_rate(label), canvas.characters(48)) for label in labels]


def rows_height(texts: Sequence[str]) -> float:
    lines = 1 + max(text.count("\n") for text in texts)
    return len(texts) * max(min(0.16 + 0.8 / len(texts), 0.45), 0.13 * lines + 0.03) + 0.3


def label_rows(panel: Axes, texts: Sequence[str], *, is_first: bool) -> None:
    """Only the first of several panels side by side has the labels."""
    level_axis(panel, "y", texts, len(texts))
    panel.set_ylim(len(texts) - 0.5, -0.5)
    panel.tick_params(axis="y", length=0, labelleft=is_first)


def value_column(panel: Axes, texts: Iterable[str]) -> None:
    """Each row's value, to the right of the panel, where no whisker can be taken for it."""
    for place, text in enumerate(texts):
        panel.text(1.02, place, text, transform=panel.get_yaxis_transform(), va="center", size=7)
