"""The outcome over two factors, beside what theory predicted."""

import math
from functools import partial

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes
lazy from matplotlib.colors import ListedColormap
lazy from matplotlib.patches import Patch

from optsweep_core.analysis.figures.axes import level_axis
from optsweep_core.analysis.figures.canvas import Canvas, Crowded
from optsweep_core.analysis.figures.styles import OUTCOME_COLOURS, Look, text_on
from optsweep_core.analysis.grouping import grouped, ordered
from optsweep_core.analysis.intervals import estimates
from optsweep_core.analysis.query import Finding, Query, SummaryKind
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.specs.factors import FACTORS
from optsweep_core.domain.text.labels import axis_title, counted, level_text, percent
from optsweep_core.domain.values import AUTO

USUAL = {
    "x": ("lr", "lr_scale"),
    "y": ("condition_number", "largest_eigenvalue", "n_features", "n_samples"),
}
PREDICTED = pl.col("predicted_stable")
RIGHT = pl.col("diverged") != PREDICTED
MOST_ANNOTATED = 7
MOST_CELLS = 250_000


def _find(query: Query) -> Finding:
    x, y = _axes(query)
    panels = [name for name in query.groups("optimizer") if name not in (x, y)]
    by = [*panels, y, x]
    runs = query.load(*by, "predicted_stable")
    # In a tie the worse outcome shows.
    worst_first = list(reversed(OUTCOME_COLOURS))
    tallies = {name: (pl.col("outcome") == name).sum() for name in worst_first}
    counts = grouped(
        runs, by, runs=pl.len(), predicted=PREDICTED.count(), unstable=(~PREDICTED).sum(), **tallies
    )
    # A cell counts as diverged by a majority, like theory's side of the boundary.
    votes = counts.select(worst_first).with_columns(
        pl.col("diverged") * (2 * counts["diverged"] >= counts["runs"])
    )
    commonest = np.array(worst_first)[votes.to_numpy().argmax(axis=1)]
    rates = estimates(runs, by, rates={"divergence_rate": pl.col("diverged"), "agreement": RIGHT})
    table = counts.select(
        *by,
        "runs",
        pl.Series("outcome", commonest),
        "diverged",
        *rates[:, :3],
        "predicted",
        pl.col("unstable").alias("predicted_unstable"),
        *rates[:, 3:],
    )
    predicted, right = runs.select(PREDICTED.count(), RIGHT.sum().alias("right")).row(0)
    verdict = "Theory predicts nothing for these runs."
    if predicted:
        verdict = (
            f"Where theory has a limit, it was right on {right:,} of "
            f"{counted(predicted, 'run')} ({percent(right / predicted)})."
        )
    if transient := (runs["outcome"] == "transient").sum():
        verdict += (
            f" Of those, {transient:,} ended above their start, and count as stable only because "
            "theory says so."
        )
    return Finding(by, table, partial(_draw, table=table, by=by), verdict)


def _axes(query: Query) -> tuple[str, str]:
    """The factors asked for, or else varied ones: a rate across, and a property of the data up."""
    chosen = {side: query.parameters[side] for side in USUAL}
    if chosen["x"] == chosen["y"] != AUTO:
        raise Invalid("x and y name one factor", field="y", fix="Choose two different factors")
    # An optimizer's options are in its label, and so already have a panel for each value.
    varied = [n for n in query.source.varied if n.partition(".")[0] not in ("optimizer", "seed")]
    for pool in (
        lambda side: [name for name in USUAL[side] if name in varied],
        lambda side: [name for name in varied if name not in (query.by or ())],
        lambda side: USUAL[side],
    ):
        for side in USUAL:
            if chosen[side] == AUTO:
                chosen[side] = next((n for n in pool(side) if n not in chosen.values()), AUTO)
    return chosen["x"], chosen["y"]


def _draw(canvas: Canvas, table: pl.DataFrame, by: list[str]) -> None:
    *panels, y, x = by
    for outcome, colour in OUTCOME_COLOURS.items():
        if (table["outcome"] == outcome).any():
            canvas.name(outcome, Patch(color=colour))
    colours = ListedColormap(list(OUTCOME_COLOURS.values()))
    widest = 2 if panels and table.n_unique(panels) == 4 else 3
    titles = (axis_title(x), axis_title(y))
    for panel, cells in canvas.facets(table, panels, titles, widest=widest, note=_agreement):
        up, across = _places(panel, "y", cells, y), _places(panel, "x", cells, x)
        shape = (int(up.max()) + 1, int(across.max()) + 1)
        if (size := math.prod(shape)) > MOST_CELLS:
            raise Crowded(size, "cells", MOST_CELLS)
        codes, unstable = np.full((2, *shape), np.nan)
        codes[up, across] = cells["outcome"].cast(pl.Enum(list(OUTCOME_COLOURS))).to_physical()
        unstable[up, across] = cells["predicted_unstable"] / cells["predicted"]
        coarse = max(shape) <= 30
        panel.pcolormesh(
            np.arange(shape[1] + 1) - 0.5,
            np.arange(shape[0] + 1) - 0.5,
            codes,
            cmap=colours,
            vmin=-0.5,
            vmax=colours.N - 0.5,
            edgecolors="white" if coarse else "none",
            lw=0.5,
            rasterized=not coarse,
        )
        _draw_boundary(canvas, panel, unstable)
        if max(shape) <= MOST_ANNOTATED:
            texts = cells.select("diverged", "runs", "outcome").rows()
            for row, column, (diverged, runs, outcome) in zip(up, across, texts, strict=True):
                if 0 < diverged < runs:
                    look: Look = {"size": 6, "c": text_on(OUTCOME_COLOURS[outcome])}
                    panel.text(
                        column, row, percent(diverged / runs), ha="center", va="center", **look
                    )
                    canvas.explain("A number is the share that diverged, where only some did.")
    if (table["runs"] > 1).any():
        canvas.explain(
            "A cell is red if half its runs diverged, and else shows its commonest other outcome."
        )


def _agreement(cells: pl.DataFrame) -> str:
    if not (predicted := int(cells["predicted"].sum())):
        return "no prediction"
    right = float((cells["agreement"] * cells["predicted"]).sum())
    return f"theory right: {percent(round(right) / predicted)}"


def _places(panel: Axes, side: str, cells: pl.DataFrame, factor: str) -> np.ndarray:
    """Label an axis with this panel's own levels, and give each cell's place along it."""
    levels = ordered(cells.select(factor).unique(), [factor])[factor].to_list()
    labels = [level_text(factor, level) for level in levels]
    level_axis(panel, "x" if side == "x" else "y", labels, 10)
    places = {level: place for place, level in enumerate(levels)}
    return np.array([places[level] for level in cells[factor]])


def _draw_boundary(canvas: Canvas, panel: Axes, unstable: np.ndarray) -> None:
    """Along the edges between cells where theory expects most runs to diverge, and the others."""
    side = np.where(np.isnan(unstable), np.nan, unstable >= 0.5)
    look: Look = {"colors": "black", "lw": 1.8, "capstyle": "projecting"}
    row, column = np.nonzero(np.abs(np.diff(side, axis=1)) == 1)
    upright = panel.vlines(column + 0.5, row - 0.5, row + 0.5, **look)
    edges = len(row)
    row, column = np.nonzero(np.abs(np.diff(side, axis=0)) == 1)
    panel.hlines(row + 0.5, column - 0.5, column + 0.5, **look)
    if edges + len(row):
        canvas.name("theory's limit", upright)


STABILITY_MAP = SummaryKind(
    "stability-map",
    "Stability map",
    "The outcome over two factors, with theory's boundary and how often theory was right.",
    _find,
    {"x": (AUTO, *FACTORS), "y": (AUTO, *FACTORS)},
    {"divergence_rate": "share", "agreement": "share"},
)
