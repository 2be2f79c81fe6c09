"""The stretch of an axis on which most of some curves can be read."""

from collections.abc import Sequence

import numpy as np
lazy from matplotlib.axes import Axes

from optsweep_core.analysis.figures.axes import Scale
from optsweep_core.analysis.figures.canvas import Canvas
from optsweep_core.analysis.figures.styles import Style

# Further than this below its start, a curve is only rounding.
MOST_DECADES = 16


def readable_span(scale: Scale, curves: Sequence[tuple[np.ndarray, bool]]) -> tuple[float, float]:
    """Each curve is its places, and whether it diverged.

    One that falls or rises far further than the others leaves the panel, and does not flatten them.
    """
    finite = [(places[~np.isnan(places)], lost) for places, lost in curves]
    finite = [(places, lost) for places, lost in finite if len(places)]
    starts = np.array([places[0] for places, _ in finite])
    sound = [places for places, lost in finite if not lost] or [starts]
    if not scale.logarithmic or not np.isfinite(starts).any():
        return scale.span(starts, *sound)
    lowest_start = starts[np.isfinite(starts)].min()
    falls = [
        np.clip(lowest_start - places.min(initial=np.inf), 0, MOST_DECADES) for places in sound
    ]
    depth = min(2 * np.quantile(falls, 0.5, method="lower") + 2, MOST_DECADES)
    floor = lowest_start - depth
    bottom, top = scale.span(starts, *(np.maximum(places, floor) for places in sound))
    room = 0.25 * (top - bottom) + 0.3 if any(lost for _, lost in finite) else 0.0
    return bottom, top + room


def mark_exit_below(
    canvas: Canvas, panel: Axes, x: np.ndarray, y: np.ndarray, style: Style
) -> None:
    bottom = panel.get_ylim()[0]
    for first in np.flatnonzero(y < bottom)[:1] if y[-1] < bottom < y[0] else ():
        place = np.interp(bottom, y[[first, first - 1]], x[[first, first - 1]])
        panel.plot(place, bottom, "v", color=style.colour, ms=5, clip_on=False, zorder=4)
        canvas.explain("A curve with a ▼ on the lower edge goes on falling below it.")
