"""Sharpness along the run, against the limit that each method's rate sets on a quadratic."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes

from optsweep_core.analysis.curves import curve_columns, holding, median_curves
from optsweep_core.analysis.figures.axes import Scale
from optsweep_core.analysis.figures.canvas import Canvas, Crowded
from optsweep_core.analysis.figures.styles import Style
from optsweep_core.analysis.grouping import ordered, parts
from optsweep_core.analysis.query import RATE, Finding, Query, SummaryKind, Unanswerable
from optsweep_core.domain.options import field_names
from optsweep_core.domain.text.labels import axis_title, folded, group_text, sentences
from optsweep_core.domain.values import AUTO
from optsweep_core.optimizers import OPTIMIZERS
from optsweep_core.optimizers.transforms import Recipe

PLAIN, PRECONDITIONED = METRICS = ("sharpness", "preconditioned_sharpness")
METHOD = ("optimizer_name", "effective_lr", "effective_beta", "effective_batch_size")
RECIPE = field_names(Recipe)
# The verdict is on this last share of the steps, and a ratio this near to 1 is at the edge.
LATE, NEAR = 1 / 3, 0.1
COLUMNS, MOST_COLUMNS = 3, 12


def _find(query: Query) -> Finding:
    recorded = [name for name in METRICS if name in query.source.metric_names]
    if not recorded or query.parameters["metric"] not in (AUTO, *recorded):
        wanted = PLAIN if query.parameters["metric"] == AUTO else query.parameters["metric"]
        raise Unanswerable(f"No run recorded {wanted}. Add `record: [{wanted}]` to the spec.")
    by = query.groups(*dict.fromkeys(["optimizer", *query.factors]))
    options = [name for name in query.source.option_columns if name.startswith("optimizer.")]
    runs = query.load(*by, *curve_columns("steps"), *METHOD, *RECIPE, *options)
    runs = runs.with_columns(metric=_metrics(query, recorded))
    method = [*METHOD, *RECIPE, *options, "metric"]
    methods = runs.select(method).unique()
    limits = pl.Series("limit", map(_limit, methods.to_dicts()), pl.Float64)
    runs = runs.join(methods.with_columns(limits), method, nulls_equal=True, maintain_order="left")

    tables = [
        _curves(query, own, by, str(metric))
        for (metric,), own in runs.group_by("metric", maintain_order=True)
    ]
    query.notes[:] = dict.fromkeys(query.notes)
    table = ordered(pl.concat(tables), by)
    if table["limit"].has_nulls():
        query.notes.append(
            "Theory has a limit only for some methods, on a full batch, at one constant rate and "
            "without clipping. That of Adam, AdamW and RMSprop is on the preconditioned sharpness."
        )
    return Finding(by, table, partial(_draw, table=table, by=by), _verdict(table, by))


def _metrics(query: Query, recorded: list[str]) -> pl.Expr:
    """By default, each method is shown by the sharpness that its limit speaks of."""
    if (asked := query.parameters["metric"]) != AUTO or len(recorded) == 1:
        return pl.lit(recorded[0] if asked == AUTO else asked)
    names = [name for name, kind in OPTIMIZERS.items() if kind.preconditions]
    has_one = pl.col("optimizer_name").is_in(names)
    return pl.when(has_one).then(pl.lit(PRECONDITIONED)).otherwise(pl.lit(PLAIN))


def _limit(run: dict[str, Any]) -> float | None:
    kind, recipe = OPTIMIZERS.get(run["optimizer_name"]), Recipe(*(run[name] for name in RECIPE))
    if kind is None or run["effective_batch_size"] or not recipe.keeps_theory:
        return None
    if kind.preconditions != (run["metric"] == PRECONDITIONED):
        return None
    options = {name: run.get(f"optimizer.{name}") for name in kind.info.options}
    return kind.sharpness_limit(options, run["effective_beta"], run["effective_lr"])


def _curves(query: Query, runs: pl.DataFrame, by: list[str], metric: str) -> pl.DataFrame:
    limit = pl.col("limit")
    # Under `lr: auto` each seed has a rate of its own. Rates that were set apart have no one limit.
    alike = ~limit.has_nulls() & (limit.max() <= (1 + 2 * NEAR) * limit.min())
    per_group = {"limit": pl.when(alike).then(limit.median())}
    runs = holding(query, runs, metric)
    sharpness, loss = median_curves(
        query, runs, by, "steps", [metric, "loss"], per_group, evenly=True
    )
    return sharpness.rename({"median": PLAIN}).select(
        *by,
        *("step", "runs", "diverged", PLAIN, "lower_quartile", "upper_quartile", "limit"),
        over_limit=pl.col(PLAIN) / limit,
        loss=loss["median"],
        metric=pl.lit(metric),
    )


def _verdict(table: pl.DataFrame, by: list[str]) -> str | None:
    places: dict[str, list[str]] = {"at": [], "below": [], "above": []}
    for group, curve in parts(table, by):
        late = curve.filter(pl.col("step") >= (1 - LATE) * pl.max("step"))
        ratio: Any = late["over_limit"].median()
        if ratio is not None and 2 * curve["diverged"][-1] < curve["runs"][0]:
            place = "at" if abs(ratio - 1) <= NEAR else "below" if ratio < 1 else "above"
            places[place].append(f"{group_text(group)} ({ratio:.2f})")
    said = [
        f"The sharpness ends {place} its limit for {'; '.join(_few(names))}."
        for place, names in places.items()
        if names
    ]
    if not said:
        return None
    return sentences(
        *said, "In brackets is its median ratio to the limit over the last third of the steps."
    )


def _few(names: list[str], most: int = 6) -> list[str]:
    return names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1:,} more"]


def _draw(canvas: Canvas, table: pl.DataFrame, by: list[str]) -> None:
    """A column for each optimizer and problem, with the loss above and a line for each rate."""
    series = [name for name in by if name in RATE]
    if table.n_unique([*(name for name in by if name not in series), "metric"]) > MOST_COLUMNS:
        series = [name for name in by if name != "optimizer"]
    facets = [name for name in by if name not in series]
    columns = list(parts(table, [*facets, "metric"]))
    if len(columns) > MOST_COLUMNS:
        raise Crowded(len(columns), "pairs of panels", MOST_COLUMNS)
    width = min(len(columns), canvas.across(2 if len(columns) == 4 else COLUMNS))
    bands = -(-len(columns) // width)
    panels = canvas.grid(2 * bands * width, width, 1.9)
    for place in range(bands * width):
        band, column = divmod(place, width)
        upper, lower = (panels[(2 * band + row) * width + column] for row in (0, 1))
        if place >= len(columns):
            upper.remove()
            lower.remove()
            continue
        group, rows = columns[place]
        metric = str(group.pop("metric"))
        upper.set(
            title=folded(group_text(group), canvas.characters(100) // width),
            ylabel="" if column else "Loss",
        )
        lower.set(xlabel="Steps", ylabel=axis_title(metric).replace(" ", "\n"))
        _draw_pair(upper, lower, rows, series, canvas.styles(rows, series))
    canvas.explain("Lines are medians, and bands run between the quartiles.")
    if table["limit"].count():
        canvas.explain("A dashed line is the limit of stability at that rate.")


def _draw_pair(
    upper: Axes, lower: Axes, rows: pl.DataFrame, series: list[str], styles: dict[str, Style]
) -> None:
    losses, values = Scale.suiting("loss", rows["loss"]), Scale(logarithmic=False)
    for group, curve in parts(rows, series):
        colour, x = styles[group_text(group)].colour, curve["step"].to_numpy()
        upper.plot(x, losses.places(curve["loss"]), color=colour, label=group_text(group))
        lower.plot(x, values.places(curve[PLAIN]), color=colour)
        low, high = (values.places(curve[name]) for name in ("lower_quartile", "upper_quartile"))
        lower.fill_between(x, low, high, color=colour, alpha=0.14, lw=0)
        if (limit := curve["limit"][0]) is not None:
            lower.axhline(limit, color=colour, ls="--", lw=0.9)
    # A diverged run's last values would flatten every other line.
    sound = rows.filter(2 * pl.col("diverged") < pl.col("runs"))
    losses.axis(upper, losses.span(losses.places(sound["loss"])), most=5)
    heights = np.r_[0, values.places(sound[PLAIN]), values.places(rows["limit"])]
    values.axis(lower, (min(np.nanmin(heights), 0), 1.15 * np.nanmax(heights) or 1), most=5)
    for panel in (upper, lower):
        panel.set_xlim(0, 1.02 * (rows["step"].to_numpy().max() or 1))
        panel.locator_params(axis="x", nbins=4, integer=True)
    if series:
        upper.legend(fontsize="x-small", frameon=False, handlelength=1.2)


SHARPNESS = SummaryKind(
    "sharpness",
    "Sharpness",
    "The Hessian's largest eigenvalue along the run, against each method's limit, with the loss.",
    _find,
    {"metric": (AUTO, *METRICS)},
)
