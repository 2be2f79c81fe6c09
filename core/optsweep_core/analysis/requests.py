"""Checks a request for a summary, and gives it the view of the runs that it asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from optsweep_core.analysis.query import Query, SummaryKind
from optsweep_core.analysis.source import RunSource, SweepSource
from optsweep_core.analysis.views.at_tolerance import AtTolerance
from optsweep_core.analysis.views.best_settings import BestSettings
from optsweep_core.analysis.views.combined import Combined
from optsweep_core.analysis.views.tuned import TunedRuns
from optsweep_core.domain.errors import Invalid, nearest, shown
from optsweep_core.domain.runs.rules import GROWTH, rule_in_force
from optsweep_core.domain.specs.factors import COMPONENT_FACTORS, CONTROLS, FACTORS, SWEEP
from optsweep_core.domain.text.labels import listed, number_text
from optsweep_core.domain.values import squeezed


def checked_query(
    kind: SummaryKind,
    sweeps: Sequence[SweepSource],
    by: list[str] | None,
    rule: str | None,
    parameters: Mapping[str, str],
) -> Query:
    if by is not None:
        names = [f"{factor}{mark}name" for factor in COMPONENT_FACTORS for mark in "_."]
        options = (name for sweep in sweeps for name in sweep.option_columns)
        factors = [*FACTORS, *names, *options, SWEEP]
        by = list(dict.fromkeys(_choice(name, factors, "by") for name in by))

    notes: list[str] = []
    parts = [TunedRuns(one).as_source() if one.tunings else one for one in sweeps]
    source: RunSource = parts[0]
    apart, whole = [], SWEEP in (by or ())
    if parts[1:] or whole:
        source = combined = Combined(parts, notes, whole=whole)
        if kind.pools and (apart := combined.unlike):
            notes.append(f"The sweeps differ in {listed(apart)}, so no row pools these.")

    asked = rule_in_force(rule, source.controls)
    if asked != GROWTH and not kind.ruled:
        notes.append("This summary goes by each run's outcome, whatever the rule.")
    chosen = _parameters(kind, source, parameters)
    return Query(source, by, asked if kind.ruled else GROWTH, chosen, notes, apart)


def at_tolerance(query: Query, given: object) -> Query:
    tolerance: Any = CONTROLS["tolerance"].parse(given, "tolerance")
    if "outcome" in query.source.filters:
        cause = "the filter `outcome` goes by the spec's tolerance"
        raise Invalid(cause, field="tolerance", fix="Give one of the two")
    usual = number_text(query.source.controls.tolerance)
    query.notes.append(
        f"Runs are judged at a tolerance of {number_text(tolerance)}, not the spec's {usual}."
    )
    return replace(query, source=AtTolerance(query.source, tolerance, query.notes).as_source())


def at_best_settings(query: Query) -> Query:
    if query.source.tunings:
        cause = "a tuning search has chosen each optimizer's setting"
        raise Invalid(cause, field="settings", fix="Leave it out")
    return replace(query, source=BestSettings(query).as_source(), tried=query.source)


def _parameters(kind: SummaryKind, source: RunSource, given: Mapping[str, str]) -> dict[str, str]:
    chosen = {name: choices[0] for name, choices in kind.parameters.items()}
    for name, value in given.items():
        if name not in kind.parameters:
            fix = nearest(name, kind.parameters)
            raise Invalid(f"{kind.name} does not take it", field=name[:60], fix=fix)
        choices = list(kind.parameters[name])
        if "optimizer" in choices:
            choices += source.option_columns
        if name == "metric" and kind.takes_metrics and value not in choices:
            choices += source.metric_names
        # Only the summary knows which rivals there are.
        chosen[name] = value if name == "baseline" else _choice(value, choices, name)
    return chosen


def _choice(value: str, choices: list[str], field: str) -> str:
    for choice in choices:
        if squeezed(choice) == squeezed(value):
            return choice
    raise Invalid(f"{shown(value)} is not known", field=field, fix=nearest(value, choices))
