"""Every summary by name: computes its table, and renders it in any format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from optsweep_core.analysis.figures.canvas import Canvas, Palette
from optsweep_core.analysis.figures.options import FigureOptions
from optsweep_core.analysis.query import Finding, Query, SummaryKind, Unanswerable
from optsweep_core.analysis.requests import at_best_settings, at_tolerance, checked_query
from optsweep_core.analysis.source import RunSource, SweepSource
from optsweep_core.analysis.summaries import (
    best_lr,
    compare,
    conditioning,
    convergence,
    cost,
    critical_lr,
    divergence,
    effects,
    outcomes,
    profile,
    scaling,
    sharpness,
    stability_map,
    survivors,
    tuning,
)
from optsweep_core.analysis.tables import csv_bytes, finite, typed_columns
from optsweep_core.analysis.tuning import BEST, compared_runs, rate_spans
from optsweep_core.domain.errors import Invalid, NotFound, nearest, shown
from optsweep_core.domain.runs.filters import Filters
from optsweep_core.domain.runs.rules import rule_text
from optsweep_core.domain.service.replies import Counts, Summary, SummaryInfo
from optsweep_core.domain.specs.grid import Phase
from optsweep_core.domain.text.labels import listed
from optsweep_core.domain.values import value_text
lazy from optsweep_core.analysis.figures.output import draw_sample, figure_bytes

KINDS = {
    kind.name: kind
    for kind in (
        divergence.DIVERGENCE,
        survivors.FINAL_LOSS,
        survivors.OSCILLATION,
        survivors.GRADIENT_NORM,
        cost.COST,
        outcomes.OUTCOMES,
        convergence.CONVERGENCE,
        stability_map.STABILITY_MAP,
        effects.EFFECTS,
        best_lr.BEST_LR,
        profile.PROFILE,
        scaling.SCALING,
        conditioning.CONDITIONING,
        sharpness.SHARPNESS,
        critical_lr.CRITICAL_LR,
        tuning.TUNING,
        compare.COMPARE,
    )
}
PARAMETERS = tuple(dict.fromkeys(name for kind in KINDS.values() for name in kind.parameters))
# These bound the server's memory.
MOST_GROUPS, MOST_ROWS = 20_000, 250_000
FIGURE_FORMATS = ("png", "svg", "pdf")


@dataclass(frozen=True)
class ComputedSummary:
    """A summary with all that its formats need. It keeps no hold on its source."""

    summary: Summary
    title: str
    table: pl.DataFrame
    draw: Callable[[Canvas], None] | None
    tex: Callable[[str, Summary], bytes]
    palette: Palette
    has_own_tolerance: bool


def summary_infos() -> list[SummaryInfo]:
    return [
        SummaryInfo(
            name=kind.name,
            title=kind.title,
            description=kind.description,
            parameters={name: list(choices) for name, choices in kind.parameters.items()},
        )
        for kind in KINDS.values()
    ]


def kind_named(name: str) -> SummaryKind:
    if name not in KINDS:
        raise NotFound(f"There is no summary {shown(name)}", fix=nearest(name, KINDS))
    return KINDS[name]


def summarize(
    name: str,
    *sweeps: SweepSource,
    by: list[str] | None = None,
    rule: str | None = None,
    parameters: Mapping[str, str] = {},
    tolerance: str | float | None = None,
) -> ComputedSummary:
    """With a `tolerance`, the runs are judged by it in place of the spec's."""
    kind = kind_named(name)
    query = _query(kind, sweeps, by, rule, parameters, tolerance)
    source = query.source
    partial = _unfinished(source.counts)
    if not source.sealed:
        partial.append("Partial: the sweep's search has not ended, and may add runs.")
    query.notes[:0] = partial
    try:
        if not source.counts.done:
            raise Unanswerable(_why_none(source))
        _refuse_too_many_groups(query)
        finding = kind.find(query)
        if (source.tunings or query.tried) and not kind.takes_trials:
            query.chosen_rates.update(
                rate_spans(query.frame("optimizer", "effective_lr"), "effective_lr")
            )
        _refuse_past(MOST_ROWS, finding.table.height, "rows")
    except Unanswerable as reason:
        finding = Finding(query.groups(), pl.DataFrame(), None, str(reason))
    table = finite(finding.table)
    summary = Summary.model_construct(
        name=name,
        by=finding.by,
        rule=query.rule,
        tolerance=query.source.controls.tolerance,
        filters=source.filters,
        complete=not partial,
        counts=source.counts,
        columns=typed_columns(table, finding.by, kind.column_kinds),
        rows=table.to_dicts(),
        verdict=finding.verdict,
        notes=list(dict.fromkeys(query.notes)),
    )
    return ComputedSummary(
        summary,
        f"{source.name}: {kind.title}",
        table,
        finding.draw,
        finding.tex,
        Palette(query.source.optimizers, query.chosen_rates),
        tolerance not in (None, ""),
    )


def runs_behind(
    name: str,
    *sweeps: SweepSource,
    by: list[str] | None = None,
    rule: str | None = None,
    parameters: Mapping[str, str] = {},
    tolerance: str | float | None = None,
) -> list[int]:
    """The ids of the runs that such a summary rests on, as when it takes only the best rates."""
    query = _query(kind_named(name), sweeps, by, rule, parameters, tolerance)
    if not query.source.counts.done:
        return []
    tunes = "rates" in query.parameters
    runs = compared_runs(query, query.groups(), "id") if tunes else query.frame("id")
    return runs["id"].to_list()


def _query(
    kind: SummaryKind,
    sweeps: Sequence[SweepSource],
    by: list[str] | None,
    rule: str | None,
    parameters: Mapping[str, str],
    tolerance: str | float | None,
) -> Query:
    query = checked_query(kind, sweeps, by, rule, parameters)
    if query.source.filters:
        query.notes.append(f"Filtered to {_filter_text(query.source.filters)}.")
    query.notes.append(rule_text(query.rule, query.threshold))
    if tolerance not in (None, ""):
        query = at_tolerance(query, tolerance)
    return at_best_settings(query) if query.parameters.get("settings") == BEST else query


def render(report: ComputedSummary, format: str, options: FigureOptions | None = None) -> bytes:
    summary = report.summary
    if format == "csv":
        table = report.table if report.draw else pl.DataFrame({"verdict": [summary.verdict]})
        return csv_bytes(table.with_columns(**_provenance(report)))
    if format == "tex":
        return report.tex(report.title, summary)
    if format not in FIGURE_FORMATS:
        fix = nearest(format, ("csv", "tex", *FIGURE_FORMATS))
        raise NotFound(f"A summary has no format {shown(format)}", fix=fix)
    return figure_bytes(
        report.draw,
        report.title,
        summary.verdict,
        report.palette,
        format,
        options or FigureOptions(),
        summary.notes,
    )


def warm_up() -> None:
    """Import matplotlib and load its fonts, so that the first real figure is quick."""
    draw_sample()


def _refuse_too_many_groups(query: Query) -> None:
    if query.by and query.source.counts.done > MOST_GROUPS:
        _refuse_past(MOST_GROUPS, query.source.frame(query.by).n_unique(), "groups")


def _refuse_past(most: int, count: int, things: str) -> None:
    if count > most:
        cause = f"the summary would have {count:,} {things}, and the limit is {most:,}"
        raise Invalid(cause, field="by", fix="Group by fewer factors, filter, or export the runs")


def _provenance(report: ComputedSummary) -> dict[str, pl.Expr]:
    """A CSV has no caption, so every row says how it was made."""
    summary = report.summary
    columns = {"rule": pl.lit(summary.rule)}
    if report.has_own_tolerance:
        columns["tolerance"] = pl.lit(summary.tolerance)
    if summary.filters:
        columns["filter"] = pl.lit(_filter_text(summary.filters))
    if not summary.complete:
        columns["complete"] = pl.lit(False)
    return columns


def _filter_text(filters: Filters) -> str:
    return "; ".join(
        f"{name} = {listed(map(value_text, values), most=20, last='or')}"
        for name, values in filters.items()
    )


def _why_none(source: RunSource) -> str:
    if any(source.counts.model_dump().values()):
        return "No run is done."
    if source.filters.get("phase") == [Phase.FINAL]:
        return "No final run matches. For a search's own trials, add the filter phase=search."
    return "No run matches the filters."


def _unfinished(counts: Counts) -> list[str]:
    apart = counts.model_dump(exclude={"done"})
    if not (missing := sum(apart.values())):
        return []
    states = ", ".join(f"{count:,} {state}" for state, count in apart.items() if count)
    return [f"Partial: {counts.done:,} of {counts.done + missing:,} runs are done ({states})."]
