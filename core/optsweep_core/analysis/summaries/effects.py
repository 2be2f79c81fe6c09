"""Which factors matter: the share of a metric's variance that each explains."""

import math
from functools import partial

import numpy as np
import polars as pl

from optsweep_core.analysis.figures.axes import share_axis
from optsweep_core.analysis.figures.canvas import Canvas
from optsweep_core.analysis.figures.groups import INTERVALS
from optsweep_core.analysis.figures.rows import row_panels, value_column
from optsweep_core.analysis.figures.styles import INK
from optsweep_core.analysis.grouping import numbered
from optsweep_core.analysis.intervals import ROUNDING
from optsweep_core.analysis.query import CLOCK, Finding, Query, SummaryKind, Unanswerable
from optsweep_core.analysis.variance import CodedFactor, crossed, jackknife, shares
from optsweep_core.domain.runs.further_metrics import higher_is_better
from optsweep_core.domain.specs.factors import MODEL_FACTORS, STEP_FACTORS
from optsweep_core.domain.text.labels import counted, listed, percent

GAP_FLOOR, GAP_CAP = 1e-12, 10.0
# A choice's columns, and what a sentence calls it.
METRICS = {
    "divergence": ((), "divergence"),
    "gap": (("relative_gap", "optimal_loss"), "the log gap"),
    "cost": (("data_passes",), "data passes"),
    "seconds": (("seconds", *CLOCK), "seconds"),
}
RESIDUAL = "residual"
NEGLIGIBLE = 0.01
# From this share on, a verdict begins with what it cannot explain.
LARGE_RESIDUAL = 0.25
MOST_DRAWN = 16
SHADES = ("#6B7F99", "#B4C0D0", "#DDDDDD")


def _find(query: Query) -> Finding:
    metric = query.parameters["metric"]
    runs = query.load(*query.factors, *query.groups(), *METRICS.get(metric, ([metric], None))[0])
    runs, subject = _with_values(query, runs, metric)
    runs = _whole_seeds(query, runs)
    values = runs["value"].to_numpy()
    if np.ptp(values) <= ROUNDING * np.abs(values).max():
        raise Unanswerable(f"There is no variance in {subject} to explain: all runs are alike.")

    seeds = _levels(runs, "seed")
    factors = _crossed_factors(query, runs, seeds)
    found = shares(values, factors, seeds)
    seed_matters = runs["seeded"].any() and any(np.ptp(s) > ROUNDING for s in found.values())
    table = pl.DataFrame(
        [
            (
                ":".join(term) or RESIDUAL,
                share[0],
                *(jackknife(share) if seed_matters else [None] * 2),
            )
            for term, share in sorted(found.items(), key=lambda item: (not item[0], -item[1][0]))
        ],
        schema={"term": str, "share": float, "share_low": float, "share_high": float},
        orient="row",
    ).with_columns(metric=pl.lit(subject.removeprefix("the ")))
    if seeds.count > 1 and not seed_matters:
        query.notes.append("Every seed gives these same shares, so they have no interval.")
    query.notes.append(
        f"Exact: the factors are fully crossed in these {runs.height:,} runs. The residual holds "
        "interactions of three or more factors, the seed, and any factor not listed."
    )
    totals = {term: float(share[0]) for term, share in found.items()}
    verdict = _verdict(totals, subject, _residual_sources(query, runs, list(factors)))
    draw = partial(_draw, table=table, subject=subject)
    return Finding(list(factors), table, draw, verdict)


def _with_values(query: Query, runs: pl.DataFrame, metric: str) -> tuple[pl.DataFrame, str]:
    if metric not in METRICS:
        return _with_further_metric(query, runs, metric)
    columns, subject = METRICS[metric]
    value = pl.col(columns[0] if columns else "diverged").cast(pl.Float64)
    if metric == "gap":
        runs = query.with_gaps(runs)
        capped = pl.when(~pl.col("diverged")).then(value).fill_null(GAP_CAP)
        value = capped.clip(GAP_FLOOR, GAP_CAP).log10()
        query.notes.append(
            f"Gaps are clipped to {GAP_FLOOR:g} and {GAP_CAP:g}, with diverged runs at the cap."
        )
    if metric == "seconds":
        if runs.n_unique(CLOCK) > 1:
            raise Unanswerable(
                "Refused: these seconds come from different hardware or bases, and are never "
                "pooled. Use metric=cost, or filter by hardware and seconds_basis."
            )
        subject = f"{runs['seconds_basis'][0]} seconds"
    return runs.with_columns(value=value.fill_null(0)), subject


def _with_further_metric(query: Query, runs: pl.DataFrame, metric: str) -> tuple[pl.DataFrame, str]:
    value: pl.Expr = pl.when(~pl.col("diverged")).then(metric)
    higher = higher_is_better(metric)
    kept = runs.filter(~pl.col("diverged"))[metric]
    if kept.is_empty() or kept.has_nulls() or (higher is None and runs["diverged"].any()):
        raise Unanswerable(
            f"Refused: some of these runs have no {metric}. Filter them out by factors."
        )
    subject = metric.replace("_", " ")
    if higher is False and (kept > 0).all():
        value, subject = value.log10(), f"the log {subject}"
    if runs["diverged"].any():
        query.notes.append("A run that diverged counts with the worst value of any other.")
    return runs.with_columns(value=value.fill_null(value.min() if higher else value.max())), subject


def _whole_seeds(query: Query, runs: pl.DataFrame) -> pl.DataFrame:
    """The runs of the seeds that hold a full grid, which a filter on results also breaks."""
    methods = [name for name in query.factors if name in ("optimizer", *STEP_FACTORS)]
    models = [name for name in query.factors if name in MODEL_FACTORS]
    data = [[name] for name in query.factors if name not in (*methods, *models)]
    full = math.prod(runs.n_unique(names) for names in (methods, models, *data) if names)
    whole = runs.filter(pl.len().over("seed") == full)
    if whole.is_empty():
        raise Unanswerable(
            "Refused: these runs form no full grid, so the factors' effects cannot be told apart. "
            "Wait for unfinished runs, retry failed ones, and filter by factors alone."
        )
    if left_out := runs.height - whole.height:
        query.notes.append(f"{counted(left_out, 'run')} of incomplete seeds left out.")
    return whole


def _crossed_factors(
    query: Query, runs: pl.DataFrame, seeds: CodedFactor
) -> dict[str, CodedFactor]:
    """The factors asked for. By default, all but those that only some optimizers or models vary."""
    names = query.groups(*query.factors) or query.factors
    levels = {name: _levels(runs, name) for name in names if name != "seed"}
    kept: dict[str, CodedFactor] = {}
    for name, factor in levels.items():
        if factor.count > 1 and crossed([seeds, *kept.values(), factor]):
            kept[name] = factor
    if nested := [name for name in levels if name not in kept and levels[name].count > 1]:
        cause = f"the grid is unbalanced in {listed(nested)}, which is not crossed with the rest"
        if query.by:
            fix = f"Use by={','.join(kept)}, or filter to a balanced part"
            raise Unanswerable(f"Refused: {cause}. {fix}.")
        query.notes.append(
            f"Not split out: {cause}. Each optimizer and model counts with its own levels of it."
        )
    if not kept:
        raise Unanswerable("No factor but the seed varies among these runs.")
    return kept


def _levels(runs: pl.DataFrame, name: str) -> CodedFactor:
    values = runs.select(name).unique().sort(name)
    return CodedFactor(
        numbered(runs.select(name), values, [name])["group"].to_numpy().astype(int), len(values)
    )


def _residual_sources(query: Query, runs: pl.DataFrame, split_out: list[str]) -> list[str]:
    sources = []
    if left_out := [n for n in query.factors if n not in split_out and runs[n].n_unique() > 1]:
        why = "the grouping leaves out" if query.by else "differs between optimizers or models"
        sources.append(f"{listed(left_out)}, which {why}")
    if runs["seed"].n_unique() > 1:
        sources.append("the seed")
    if len(split_out) > 2:
        sources.append("interactions of three or more factors")
    return sources


def _verdict(terms: dict[tuple[str, ...], float], subject: str, residual: list[str]) -> str:
    mains = {term[0]: share for term, share in terms.items() if len(term) == 1}
    pairs = {term: share for term, share in terms.items() if len(term) == 2}
    opening = f"The factor that explains most variance in {subject} is"
    unexplained = joint = None
    if terms[()] >= LARGE_RESIDUAL:
        opening = "The largest share of any factor listed is that of"
        unexplained = (
            f"{percent(terms[()])} of the variance in {subject} is unexplained. "
            f"It comes from {', and from '.join(residual)}."
        )
    pair = max(pairs, key=pairs.__getitem__, default=None)
    if pair and pairs[pair] > max(NEGLIGIBLE, *mains.values()):
        joint = (
            f"The interaction of {listed(pair)} explains more than any one factor "
            f"({percent(pairs[pair])})."
        )
    return " ".join(filter(None, [unexplained, _main_effects(mains, subject, opening), joint]))


def _main_effects(mains: dict[str, float], subject: str, opening: str) -> str:
    ranked = sorted(mains, key=lambda name: -mains[name])
    texts = {name: f"{name} ({percent(mains[name])})" for name in ranked}
    large = [texts[name] for name in ranked if mains[name] >= NEGLIGIBLE]
    small = [texts[name] for name in ranked if mains[name] < NEGLIGIBLE]
    if not large:
        return f"No factor alone explains {percent(NEGLIGIBLE)} of the variance in {subject}."
    sentence = f"{opening} {large[0]}"
    if large[1:]:
        sentence += f", followed by {listed(large[1:])}"
    if small:
        sentence += f"; {listed(small)} explain{'s' * (len(small) == 1)} almost none"
    return f"{sentence}."


def _draw(canvas: Canvas, table: pl.DataFrame, subject: str) -> None:
    order = pl.col("term").str.count_matches(":") + 2 * (pl.col("term") == RESIDUAL)
    table = table.with_columns(order=order)
    # Every single factor shows, for a share near zero is a finding too.
    room = max(MOST_DRAWN - table.filter(order=0).height, 4)
    shown = table.filter((pl.col("order") != 1) | (pl.int_range(pl.len()).over("order") < room))
    if hidden := table.height - shown.height:
        canvas.explain(f"The table holds {counted(hidden, 'smaller pair')}.")
    (panel,) = row_panels(canvas, [term.replace(":", " × ") for term in shown["term"]])
    share, low, high = (shown[name].to_numpy() for name in ("share", "share_low", "share_high"))
    places, ends = np.arange(shown.height), np.fmax(share, high)
    for kind, name in enumerate(("one factor", "a pair", RESIDUAL)):
        if (held := (shown["order"] == kind).to_numpy()).any():
            canvas.name(name, panel.barh(places[held], share[held], 0.7, color=SHADES[kind])[0])
    if not np.isnan(low).all():
        panel.hlines(places, low, high, INK, lw=0.8)
        canvas.explain(INTERVALS)
    reach = min(math.ceil(ends.max() / 0.2) * 0.2, 1.0)
    value_column(panel, map(percent, share))
    share_axis(panel, "x", reach, last=reach)
    panel.set_xlabel(f"Share of the variance in {subject}")


EFFECTS = SummaryKind(
    "effects",
    "Effects",
    "The share of variance in divergence, gap or cost that each factor and each pair explains.",
    _find,
    {"metric": tuple(METRICS)},
    {"share": "share"},
    ruled=True,
    takes_metrics=True,
)
