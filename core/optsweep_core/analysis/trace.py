"""One run's trace as a figure, in the style of the summaries."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from optsweep_core.analysis.figures.axes import Scale
from optsweep_core.analysis.figures.canvas import Canvas, Palette
from optsweep_core.analysis.figures.options import FigureOptions
from optsweep_core.analysis.summaries.convergence import METRICS
from optsweep_core.analysis.trace_columns import WORK, seconds_along
from optsweep_core.domain.runs.records import Outcome, RunDetail, Trace
from optsweep_core.domain.text.labels import axis_title
from optsweep_core.linalg.tables import named_columns
lazy from optsweep_core.analysis.figures.output import figure_bytes

# With no more points than this, each one is marked.
FEW_POINTS = 30


def trace_figure(
    run: RunDetail, optimizers: Sequence[str], work: str, format: str, options: FigureOptions
) -> bytes:
    """`optimizers` are those of the run's sweep, so that it keeps its colour from the summaries."""
    if run.trace is None:
        draw, verdict = None, f"This run has no trace: its state is {run.state}."
    else:
        draw = partial(_draw, run=run, trace=run.trace, work=work)
        verdict = run.account
        if run.outcome is None:
            verdict = (
                f"Unfinished: this is what it has saved, up to step {run.trace.step[-1]:,.10g}."
            )
    return figure_bytes(
        draw, f"Run {run.id}: {run.optimizer}", verdict, Palette(optimizers), format, options
    )


def _draw(canvas: Canvas, run: RunDetail, trace: Trace, work: str) -> None:
    column, x_title = WORK[work]
    x = np.array(getattr(trace, column) or trace.data_passes, float)
    if work == "seconds":
        x_title = f"{run.seconds_basis or ''} seconds".strip().capitalize()
        if trace.seconds is None:
            x = seconds_along(named_columns({"data_passes": x}), run.seconds)
    titles = {
        name: title
        for name, title in METRICS.values()
        if name != "relative_gap" or run.optimal_loss is not None or any(trace.relative_gap)
    }
    curves = titles | {name: axis_title(name) for name in trace.model_extra or ()}
    style = canvas.optimizer(run.optimizer)
    panels = canvas.grid(
        len(curves), canvas.across(2 if len(curves) == 4 else min(len(curves), 3)), 2.0
    )
    for panel, (name, title) in zip(panels, curves.items(), strict=True):
        values = np.array(getattr(trace, name), float)
        scale = Scale.suiting(name, values)
        y = scale.places(values)
        bottom, top = scale.span(y)
        shown = np.maximum(y, bottom)
        marker = style.marker if len(x) <= FEW_POINTS else ""
        # A further metric has values at some steps only, and its line joins those.
        taken = ~np.isnan(shown)
        panel.plot(x[taken], shown[taken], color=style.colour, marker=marker, ms=3, clip_on=False)
        if run.outcome == Outcome.DIVERGED:
            last = np.flatnonzero(np.isfinite(shown))[-1:]
            panel.plot(x[last], shown[last], "x", color=style.colour, ms=7, mew=1.6, clip_on=False)
            canvas.explain("× marks the last finite value.")
        if np.isneginf(y).any():
            canvas.explain("Zero is drawn on the lower edge.")
        scale.axis(panel, (bottom, top), most=6)
        panel.set(title=title, xlabel=x_title, xlim=(0, 1.04 * (np.nanmax(x) or 1)))
        panel.locator_params(
            axis="x", nbins=3 if work == "seconds" else 4, integer=work != "seconds"
        )
