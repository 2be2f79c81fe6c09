"""How the cost of reaching the tolerance grows with κ, samples or features."""

from functools import partial

import numpy as np
import polars as pl

from optsweep_core.analysis.effort import COST, METRICS, efforts
from optsweep_core.analysis.figures.axes import add_strip, in_strip, log_axis, logs, span
from optsweep_core.analysis.figures.canvas import MOST_VECTOR_MARKS, Canvas, series_and_facets
from optsweep_core.analysis.figures.styles import Look
from optsweep_core.analysis.grouping import grouped, parts, within
from optsweep_core.analysis.intervals import estimates
from optsweep_core.analysis.query import Finding, Query, SummaryKind, Unanswerable
from optsweep_core.analysis.tuning import SETTINGS
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.text.labels import axis_title, group_text, listed, sentences
from optsweep_core.domain.values import AUTO

SIZES = ("condition_number", "n_samples", "n_features")


def _find(query: Query) -> Finding:
    x = query.parameters["x"]
    if x == AUTO:
        free = [name for name in SIZES if name not in query.groups()]
        x = next((name for name in free if name in query.factors), (*free, *SIZES)[0])
    if x in query.groups():
        raise Invalid(f"{x} is the factor x of the fit", field="by", fix="Leave it out")
    by, problem, costs, unit, caveats = efforts(query, x, needs_optimum=True)
    if costs[x].n_unique() < 2:
        raise Unanswerable(f"An exponent needs two values of {x}: vary it, or choose another x.")

    # Problems that differ in x alone form a line with an intercept of its own. So a problem
    # that was never solved takes nothing from the others' slope by being dear throughout.
    line = [*by, *(name for name in problem if name != x)]
    log_x = pl.when(COST > 0).then(pl.col(x).log10())
    log_cost = pl.when(COST > 0).then(COST.log10())
    costs = costs.with_columns(
        log_cost=log_cost,
        across=log_x - within(log_x.mean(), line),
        up=log_cost - within(log_cost.mean(), line),
    )
    across, up = pl.col("across"), pl.col("up")
    slope = pl.when(across.abs() > 1e-12).then(up / across)
    fits = estimates(costs, by, means={"exponent": slope}, weight=across**2, signed=True)
    counts = grouped(
        costs,
        by,
        x=pl.lit(x),
        metric=pl.lit(unit),
        problems=pl.len(),
        reached=COST.count(),
        unreached=COST.null_count(),
    )
    table = counts.hstack(fits)
    if table["unreached"].sum():
        query.notes.append(
            "Unreached problems have no cost to fit. Where they are the harder ones, "
            "the true exponent may be higher."
        )
    points = grouped(costs, [*by, x], log_cost=pl.mean("log_cost"), unreached=COST.null_count())
    draw = partial(_draw, table=table, points=points, by=by, x=x, unit=unit)
    return Finding(by, table, draw, sentences(_verdict(table, by, x, unit), *caveats))


def _verdict(table: pl.DataFrame, by: list[str], x: str, unit: str) -> str:
    def named(row: dict[str, float]) -> str:
        return group_text({name: row[name] for name in by})

    fitted = table.drop_nulls("exponent")
    if fitted.is_empty():
        return f"No optimizer reached the tolerance at two values of {x}: allow more steps."

    def power(row: dict[str, float]) -> str:
        """An exponent from the easy problems alone must not pass for a low one."""
        part = f" (from the {row['reached']:,} of {row['problems']:,} problems that it solved)"
        return f"{row['exponent']:.2f} for {named(row)}{part if row['unreached'] else ''}"

    powers = listed(map(power, fitted.to_dicts()))
    verdict = f"The exponent of {unit} to tolerance against {x} is {powers}"
    if unfitted := [named(row) for row in table.filter(pl.col("exponent").is_null()).to_dicts()]:
        verdict += f"; {listed(unfitted)} reached it too seldom for a fit"
    return f"{verdict}."


def _draw(
    canvas: Canvas, table: pl.DataFrame, points: pl.DataFrame, by: list[str], x: str, unit: str
) -> None:
    series, facets = series_and_facets(by)
    styles = canvas.styles(table, series)
    bottom, top = span(points["log_cost"].to_numpy())
    left, right = span(logs(points[x]))
    dense = points[x].n_unique() > 8
    points = points.join(table.select(*by, "exponent"), by, nulls_equal=True, maintain_order="left")
    titles = (axis_title(x), f"{unit.capitalize()} to tolerance")
    for panel, rows in canvas.facets(points, facets, titles):
        log_axis(panel, "x", (left, right), most=5 if facets else 8)
        log_axis(panel, "y", (bottom, top))
        if points["log_cost"].is_null().all():
            panel.set_yticks([])
        if table["unreached"].sum():
            add_strip(panel, "y", "never")
        for place, (group, own) in enumerate(parts(rows, series)):
            label, exponent = group_text(group), own["exponent"][0]
            style = styles[label]
            across, up = logs(own[x]), own["log_cost"].to_numpy()
            solved, missed = ~np.isnan(up), own["unreached"].to_numpy() > 0
            look: Look = {"color": style.colour, "marker": style.marker, "ls": "none"}
            (mark,) = panel.plot(across[~missed], up[~missed], **look)
            panel.plot(across[missed], up[missed], mfc="white", **look)
            # Marks of many levels have no room side by side, and take a lane each.
            lane = (place + 0.5) / len(styles)
            lost = across[~solved] + (0 if dense else (lane - 0.5) * 0.09 * (right - left))
            height = np.full(len(lost), in_strip(bottom, top, lane if dense else 0.5))
            panel.plot(lost, height, "x", color=style.colour, ms=3 if dense else 4.5)
            if exponent is not None:
                ends = across[solved][[0, -1]]
                fit = up[solved].mean() + exponent * (ends - across[solved].mean())
                panel.plot(ends, fit, color=style.colour, ls=style.dash, lw=1, zorder=1)
            power = "no fit" if exponent is None else f"{exponent:.2f}"
            canvas.name(label if facets else f"{label}: {power}", mark)
        for marks in panel.lines:
            marks.set_rasterized(points.height > MOST_VECTOR_MARKS)
    canvas.explain("Points are geometric means, and lines have the fitted exponent.")
    if table["unreached"].sum():
        canvas.explain(
            "A point is hollow if some runs never reached the tolerance, and × if none did."
        )


SCALING = SummaryKind(
    "scaling",
    "Scaling of cost",
    "The exponent with which the cost of reaching the tolerance grows with κ, samples or features.",
    _find,
    {"x": (AUTO, *SIZES), "metric": tuple(METRICS)} | SETTINGS,
    pools=False,
)
