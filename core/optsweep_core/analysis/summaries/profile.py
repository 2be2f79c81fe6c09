"""Dolan–Moré performance profiles: the share of problems solved within τ times the best cost."""

from functools import partial

import numpy as np
import polars as pl

from optsweep_core.analysis.effort import METRICS, efforts
from optsweep_core.analysis.figures.axes import log_axis, logs, share_axis
from optsweep_core.analysis.figures.canvas import Canvas
from optsweep_core.analysis.figures.groups import INTERVALS
from optsweep_core.analysis.grouping import grouped, ordered, parts, within
from optsweep_core.analysis.intervals import estimates
from optsweep_core.analysis.query import Finding, Query, SummaryKind, Unanswerable
from optsweep_core.analysis.standings import standings
from optsweep_core.analysis.tuning import SETTINGS
from optsweep_core.domain.specs.factors import STEP_FACTORS
from optsweep_core.domain.text.labels import counted, group_text, listed, sentences

MOST_GROUPS = 500
MOST_STEPS = 50


def _find(query: Query) -> Finding:
    by, problem, costs, unit, caveats = efforts(query)
    solver = [name for name in by if name.startswith("optimizer") or name in STEP_FACTORS]
    facets = [name for name in by if name not in solver]
    query.limit(costs.n_unique(by), MOST_GROUPS)

    contest = [*facets, *problem]
    entered = within(pl.len(), contest) == within(pl.struct(solver).n_unique(), facets)
    fair = costs.filter(entered)
    if fair.is_empty():
        raise Unanswerable("No problem has a done run of every optimizer.")
    if left_out := costs.n_unique(contest) - fair.n_unique(contest):
        query.notes.append(f"{counted(left_out, 'problem')} left out, lacking an optimizer's run.")
    cost, best = pl.col("cost"), within(pl.min("cost"), contest)
    # A problem solved at its start costs nothing, and 0/0 is a tie.
    fair = fair.with_columns(ratio=pl.when(cost == best).then(1.0).otherwise(cost / best))

    curves = [_curve(rows, by) for _, rows in parts(fair, by)]
    table = ordered(pl.concat(curves), by).with_columns(metric=pl.lit(unit))
    query.notes.append("A problem that an optimizer never solved counts against it at every τ.")
    draw = partial(_draw, table=table, solver=solver, facets=facets, unit=unit)
    ranking = [] if facets else [_verdict(fair, solver, problem, unit)]
    return Finding(by, table, draw, sentences(*ranking, *caveats))


def _curve(problems: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """A row at each τ where the share rises. Past `MOST_STEPS` of them, at evenly spaced ones."""
    ratios = problems["ratio"].filter(problems["ratio"].is_finite()).to_numpy()
    taus = np.unique(np.r_[1.0, ratios])
    if len(taus) > MOST_STEPS:
        taus = np.unique(
            np.r_[1.0, np.quantile(ratios, np.linspace(0, 1, MOST_STEPS), method="lower")]
        )
    steps = pl.DataFrame({"tau": taus})
    trials = steps.join(problems.select("seed", "seeded", "ratio"), how="cross")
    solved = (pl.col("ratio") <= pl.col("tau")).fill_null(False)
    failed = problems["cost"].null_count()
    counts = problems.head(1).select(*by, problems=problems.height, failed=failed)
    return counts.join(
        steps.hstack(estimates(trials, ["tau"], rates={"share": solved})), how="cross"
    )


def _verdict(costs: pl.DataFrame, solver: list[str], problem: list[str], unit: str) -> str:
    if costs["cost"].is_null().all():
        return "No run reached the tolerance: allow more steps, or a looser tolerance."
    results = costs.with_columns(won=(pl.col("ratio") == 1).fill_null(False))
    verdict = standings(results, solver, problem, f"needs the fewest {unit}")
    # The quickest may also be the least reliable.
    failures = grouped(costs, solver, failed=pl.col("cost").null_count())
    if not failures["failed"].sum():
        return verdict
    counts = (
        f"{failed:,} for {group_text(dict(zip(solver, group, strict=True)))}"
        for *group, failed in failures.sort("failed", maintain_order=True).rows()
    )
    return f"{verdict} The problems never solved are {listed(counts)}."


def _draw(
    canvas: Canvas, table: pl.DataFrame, solver: list[str], facets: list[str], unit: str
) -> None:
    styles = canvas.styles(table, solver)
    right = max(1.08 * logs(table["tau"]).max(), np.log10(2.2))
    titles = ("τ, cost over the best optimizer's", "Problems solved within τ")
    for panel, rows in canvas.facets(table, facets, titles):
        log_axis(panel, "x", (0, right), most=5 if facets else 8)
        share_axis(panel, "y")
        panel.set_ylim(-0.02, 1.02)
        for place, (group, curve) in enumerate(parts(rows, solver)):
            label = group_text(group)
            style = styles[label]
            x, share = logs(curve["tau"]), curve["share"].to_numpy()
            line = np.r_[x, right], np.r_[share, share[-1]]
            panel.step(*line, where="post", color=style.colour, ls=style.dash)
            # Staggered markers keep curves that lie on one another in sight.
            marks = right * (np.arange(3) + (place + 0.5) / len(styles)) / 3
            marked = curve[x.searchsorted(marks, side="right") - 1]
            (mark,) = panel.plot(marks, marked["share"], style.marker, color=style.colour, ms=4)
            failed = f" (fails {curve['failed'][0]:,})" if not facets else ""
            canvas.name(label + failed, mark)
            if not marked["share_low"].has_nulls():
                bounds = marked["share_low"], marked["share_high"]
                panel.vlines(marks, *bounds, style.colour, lw=0.6, alpha=0.7)
                canvas.explain(INTERVALS)
    canvas.explain(f"Cost is in {unit} until a problem is solved.")


PROFILE = SummaryKind(
    "profile",
    "Performance profile",
    "The share of problems that each optimizer solves within a factor τ of the best one's cost.",
    _find,
    {"metric": tuple(METRICS)} | SETTINGS,
    {"share": "share"},
    pools=False,
)
