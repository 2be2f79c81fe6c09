"""Draws a summary on a matplotlib figure, and turns that into bytes."""

import io
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
lazy from matplotlib.font_manager import findfont, get_font

from optsweep_core.analysis.figures.axes import adjust_axes
from optsweep_core.analysis.figures.canvas import Canvas, Crowded, Palette
from optsweep_core.analysis.figures.options import FigureOptions
from optsweep_core.analysis.figures.styles import FAINT, INK, RULE
from optsweep_core.domain.text.labels import folded, shortened

DPI = 200
STYLE: dict[Any, Any] = {
    # Users' text is never a formula, whatever the matplotlibrc of this machine says.
    "text.parse_math": False,
    "text.usetex": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 8,
    "text.color": INK,
    "axes.titlesize": 8,
    "axes.titley": 1.0,
    "axes.titlepad": 7,
    "axes.linewidth": 0.6,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "grid.linewidth": 0.5,
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "hatch.linewidth": 0.6,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "optsweep",
    # Publishers refuse the default Type 3 fonts.
    "pdf.fonttype": 42,
}
# No date, so that equal summaries give equal bytes.
SAVING: dict[str, dict[str, Any]] = {
    "png": {"metadata": {"Software": None}, "pil_kwargs": {"compress_level": 3}},
    "svg": {"metadata": {"Date": None, "Creator": None, "Format": None, "Type": None}},
    "pdf": {"metadata": {"CreationDate": None}},
}
MARGIN, TITLE_HEIGHT, NOTE_HEIGHT, LEGEND_ROW_HEIGHT = 0.08, 0.18, 0.125, 0.165
NOTE_SIZE = 6.5
# matplotlib's settings, fonts and caches are shared by all threads.
LOCK = threading.Lock()


def figure_bytes(
    draw: Callable[[Canvas], None] | None,
    title: str,
    verdict: str | None,
    palette: Palette,
    format: str,
    options: FigureOptions,
    notes: Sequence[str] = (),
) -> bytes:
    with _drawing() as figure:
        canvas, reason = Canvas(figure, palette, options.figure_width), verdict
        if draw:
            try:
                draw(canvas)
                adjust_axes(canvas, options)
                reason = None
            except Crowded as crowd:
                reason = str(crowd)
                figure.clear()
                canvas = Canvas(figure, palette, canvas.width)
        # What changes the meaning of the whole figure goes above it, even with no caption.
        alerts = [note for note in notes if note.startswith(("Partial", "All runs"))]
        notes = [*filter(None, [verdict]), *(n for n in notes if n not in alerts), *canvas.key]
        if reason:
            text = textwrap.fill(reason, canvas.characters(95))
            figure.set_size_inches(canvas.width, 0.9 + 0.17 * text.count("\n"))
            figure.text(0.5, 0.4, text, ha="center", va="center", size=9)
        title = title if options.title is None else options.title
        _frame(canvas, title, alerts, notes if options.caption and not reason else [])
        return _saved(figure, format)


def draw_sample() -> None:
    def draw(canvas: Canvas) -> None:
        canvas.name("sample", canvas.grid(1, 1, 0.5)[0].bar([0], [1])[0])

    figure_bytes(draw, "Sample", "Sample", Palette(), "png", FigureOptions())


@contextmanager
def _drawing() -> Iterator[Figure]:
    # A name in a script that the font lacks is drawn as boxes, and stays whole in SVG.
    warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font")
    with LOCK, matplotlib.rc_context(STYLE):
        figure = Figure(dpi=DPI)
        FigureCanvasAgg(figure)
        yield figure


def _frame(canvas: Canvas, title: str, alerts: list[str], notes: list[str]) -> None:
    """Grow the figure by a title and legend above its panels, and small print below them."""
    figure, width, fit = canvas.figure, canvas.width, canvas.characters
    labels = [folded(label, fit(104)) for label in canvas.legend]
    legend_rows = _legend_rows(labels, fit(112))
    further_lines = sum(label.count("\n") for label in labels)
    title_lines = textwrap.wrap(shortened(title, 80), fit(80))
    alert_lines = textwrap.wrap(" ".join(alerts), fit(100))
    note_lines = _wrapped(" ".join(notes), 72 * (width - 2 * MARGIN) / NOTE_SIZE)

    title_height = MARGIN + TITLE_HEIGHT * len(title_lines)
    heading = title_height + LEGEND_ROW_HEIGHT * len(alert_lines)
    above = heading + LEGEND_ROW_HEIGHT * legend_rows + NOTE_HEIGHT * further_lines
    below = NOTE_HEIGHT * len(note_lines) + MARGIN
    panels = figure.get_figheight()
    height = above + panels + below
    figure.set_size_inches(width, height)

    def write(top: float, text: str, **font: Any) -> None:
        figure.text(MARGIN / width, top / height, text, va="top", **font)

    write(height - MARGIN, "\n".join(title_lines), size=9.5, weight="bold")
    write(height - title_height, "\n".join(alert_lines), color="#B03000", weight="bold")
    write(below - MARGIN / 2, "\n".join(note_lines), size=NOTE_SIZE, color=FAINT, linespacing=1.3)
    if labels:
        figure.legend(
            list(canvas.legend.values()),
            labels,
            loc="upper center",
            bbox_to_anchor=(0.5, 1 - heading / height),
            ncols=-(-len(labels) // legend_rows),
            borderaxespad=0,
            columnspacing=1.5,
            handletextpad=0.5,
        )
    if figure.axes:
        # Laid out once here. As the figure's engine, it would cost a second drawing.
        figure.tight_layout(
            pad=0.7, w_pad=1.3, h_pad=1.2, rect=(0, below / height, 1, (below + panels) / height)
        )
        figure.set_layout_engine(None)


def _wrapped(text: str, ems: float) -> list[str]:
    """Lines of at most this width. A count of characters would let a line of digits overflow."""
    lines: list[str] = []
    for word in text.split():
        if lines and sum(map(_ems, f"{lines[-1]} {word}")) <= ems:
            lines[-1] += f" {word}"
        else:
            lines += textwrap.wrap(word, int(ems))
    return lines


@cache
def _ems(character: str) -> float:
    font = get_font(findfont("DejaVu Sans"))
    font.set_size(100, 72)
    # A glyph's advance is in 65,536ths of a pixel. Hinting may widen a line a little.
    return (
        1.03 * font.load_glyph(font.get_char_index(ord(character))).linearHoriAdvance / 2**16 / 100
    )


def _legend_rows(labels: list[str], characters: int) -> int:
    """The fewest rows in which the legend's columns, filled downward, fit the width."""
    for rows in range(1, len(labels)):
        columns = (labels[first : first + rows] for first in range(0, len(labels), rows))
        if sum(max(map(len, column)) + 7 for column in columns) <= characters:
            return rows
    return len(labels)


def _saved(figure: Figure, format: str) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format=format, dpi=DPI, **SAVING[format])
    return file.getvalue()
