"""Every summary by name: checks a request, computes its table, and renders it in any format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import polars as pl

from optsweep_core.analysis.at_tolerance import AtTolerance
from optsweep_core.analysis.figures.canvas import Canvas
from optsweep_core.analysis.query import (
    GROWTH,
    RULES,
    THRESHOLD,
    Finding,
    Query,
    SummaryKind,
    Unanswerable,
)
from optsweep_core.analysis.source import RunSource
from optsweep_core.analysis.summaries import (
    best_lr,
    conditioning,
    convergence,
    cost,
    divergence,
    effects,
    outcomes,
    profile,
    scaling,
    sharpness,
    stability_map,
    survivors,
)
from optsweep_core.analysis.tables import csv_bytes, finite, tex_bytes, typed_columns
from optsweep_core.domain.errors import Invalid, NotFound, nearest, shown
from optsweep_core.domain.runs.filters import Filters
from optsweep_core.domain.service.replies import Counts, Summary, SummaryInfo
from optsweep_core.domain.specs.factors import COMPONENT_FACTORS, CONTROLS, FACTORS
from optsweep_core.domain.text.labels import listed, number_text
from optsweep_core.domain.values import squeezed, value_text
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
    )
}
PARAMETERS = tuple(dict.fromkeys(name for kind in KINDS.values() for name in kind.parameters))
FIGURE_FORMATS = ("png", "svg", "pdf")


@dataclass(frozen=True)
class ComputedSummary:
    """A summary with all that its formats need. It keeps no hold on its source."""

    summary: Summary
    title: str
    table: pl.DataFrame
    draw: Callable[[Canvas], None] | None
    optimizers: list[str]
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


def summarize(
    name: str,
    source: RunSource,
    *,
    by: list[str] | None = None,
    rule: str | None = None,
    parameters: Mapping[str, str] = {},
    tolerance: str | float | None = None,
) -> ComputedSummary:
    """With a `tolerance`, the runs are judged by it in place of the spec's."""
    if name not in KINDS:
        raise NotFound(f"There is no summary {shown(name)}", fix=nearest(name, KINDS))
    kind = KINDS[name]
    query = _checked(kind, source, by, rule, parameters)
    partial = _unfinished(source.counts)
    if not source.sealed:
        partial.append("Partial: the sweep's search has not ended, and may add runs.")
    query.notes.extend(partial)
    if source.filters:
        query.notes.append(f"Filtered to {_filter_text(source.filters)}.")
    query.notes.append(_rule_text(query))
    if tolerance not in (None, ""):
        query = _at_tolerance(query, tolerance)
    try:
        if not source.counts.done:
            matched = any(source.counts.model_dump().values())
            raise Unanswerable("No run is done." if matched else "No run matches the filters.")
        finding = kind.find(query)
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
        notes=query.notes,
    )
    return ComputedSummary(
        summary,
        f"{source.name}: {kind.title}",
        table,
        finding.draw,
        source.optimizers,
        query.source is not source,
    )


def render(report: ComputedSummary, format: str) -> bytes:
    summary = report.summary
    if format == "csv":
        table = report.table if report.draw else pl.DataFrame({"verdict": [summary.verdict]})
        return csv_bytes(table.with_columns(**_provenance(report)))
    if format == "tex":
        return tex_bytes(report.title, summary)
    if format not in FIGURE_FORMATS:
        fix = nearest(format, ("csv", "tex", *FIGURE_FORMATS))
        raise NotFound(f"A summary has no format {shown(format)}", fix=fix)
    return figure_bytes(
        report.draw, report.title, summary.verdict, report.optimizers, format, summary.notes
    )


def warm_up() -> None:
    """Import matplotlib and load its fonts, so that the first real figure is quick."""
    draw_sample()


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


def _checked(
    kind: SummaryKind,
    source: RunSource,
    by: list[str] | None,
    rule: str | None,
    parameters: Mapping[str, str],
) -> Query:
    options = source.option_columns
    if by is not None:
        names = [f"{factor}{mark}name" for factor in COMPONENT_FACTORS for mark in "_."]
        factors = [*FACTORS, *names, *options]
        by = list(dict.fromkeys(_choice(name, factors, "by") for name in by))

    chosen = {name: choices[0] for name, choices in kind.parameters.items()}
    for name, value in parameters.items():
        if name not in kind.parameters:
            fix = nearest(name, kind.parameters)
            raise Invalid(f"{kind.name} does not take it", field=name[:60], fix=fix)
        choices = list(kind.parameters[name])
        if "optimizer" in choices:
            choices += options
        if name == "metric" and kind.takes_metrics and value not in choices:
            choices += source.metric_names
        chosen[name] = _choice(value, choices, name)

    usual = THRESHOLD if source.controls.divergence_threshold else GROWTH
    asked = usual if rule is None else _choice(rule, list(RULES), "rule")
    query = Query(source, by, asked if kind.ruled else GROWTH, chosen)
    if rule is not None and asked != query.rule:
        query.notes.append("This summary goes by each run's outcome, whatever the rule.")
    return query


def _at_tolerance(query: Query, given: object) -> Query:
    tolerance: Any = CONTROLS["tolerance"].parse(given, "tolerance")
    if "outcome" in query.source.filters:
        cause = "the filter `outcome` goes by the spec's tolerance"
        raise Invalid(cause, field="tolerance", fix="Give one of the two")
    usual = number_text(query.source.controls.tolerance)
    query.notes.append(
        f"Runs are judged at a tolerance of {number_text(tolerance)}, not the spec's {usual}."
    )
    return replace(
        query, source=cast("RunSource", AtTolerance(query.source, tolerance, query.notes))
    )


def _choice(value: str, choices: list[str], field: str) -> str:
    for choice in choices:
        if squeezed(choice) == squeezed(value):
            return choice
    raise Invalid(f"{shown(value)} is not known", field=field, fix=nearest(value, choices))


def _unfinished(counts: Counts) -> list[str]:
    apart = counts.model_dump(exclude={"done"})
    if not (missing := sum(apart.values())):
        return []
    states = ", ".join(f"{count:,} {state}" for state, count in apart.items() if count)
    return [f"Partial: {counts.done:,} of {counts.done + missing:,} runs are done ({states})."]


def _rule_text(query: Query) -> str:
    if query.rule == GROWTH:
        return "Growth rule: a run diverged if its loss ended above its start or non-finite."
    limit = number_text(query.threshold, 6)
    return f"Threshold rule: a run diverged if its loss ended above {limit} or non-finite."
