"""Computes a summary for a request's query, or serves it again from the cache."""

import hashlib
import json
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

from starlette.requests import Request

from optsweep_api.services import Services
from optsweep_core.analysis import registry
from optsweep_core.analysis.figures.options import FIGURE_OPTIONS, FigureOptions
from optsweep_core.domain.runs.filters import Filters, parse_filters
from optsweep_core.domain.service.replies import Sweep
from optsweep_core.domain.specs.grid import Phase
from optsweep_core.search.grid import GridSearch
from optsweep_core.storage.selection import Selection, filters_for_each
from optsweep_core.version import summary_version

Query = Sequence[tuple[str, str]]
RUN_PARAMETERS = {
    "rule": "What `diverged` goes by: `growth` or `threshold`. By default, as the spec says",
    "behind": "Only the runs that a summary rests on, such as `final-loss?rates=best`",
}


def fingerprint(sweeps: Sequence[Sweep], name: str, form: str, query: Query) -> str:
    """Changes whenever the summary would, by a sweep's progress or by an upgrade."""
    states = [[s.id, s.created_at.isoformat(), s.revision, s.counts.running] for s in sweeps]
    parts = [states, name, form, list(query), summary_version()]
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=16).hexdigest()


async def rendered(
    request: Request, sweeps: Sequence[Sweep], name: str, form: str, query: Query
) -> bytes:
    """`form` is `json` or a file's ending."""
    key = fingerprint(sweeps, name, form, query)
    services: Services = request.app.state.services
    work = partial(_render, services, sweeps, name, form, query)
    return await services.workload.cached(key, work, sum(one.total for one in sweeps), request)


def _render(
    services: Services, sweeps: Sequence[Sweep], name: str, form: str, query: Query
) -> bytes:
    options = FigureOptions.among(dict(query))
    with services.db.snapshot() as connection:
        report = _ask(registry.summarize, connection, sweeps, name, query)
    if form == "json":
        return report.summary.model_dump_json().encode()
    return registry.render(report, form, options)


def selected_runs(connection: Any, sweep: Sweep, query: Query, others: Sequence[str]) -> Selection:
    """For a request that lists runs. `others` are its parameters that are no filters."""
    given, only = dict(query), None
    if "behind" in given:
        name, _, rest = given["behind"].partition("?")
        asked = parse_qsl(rest, keep_blank_values=True)
        only = _ask(registry.runs_behind, connection, [sweep], name, asked)
    filters = parse_filters(query, [*others, *RUN_PARAMETERS])
    return Selection(connection, sweep.id, filters, given.get("rule"), only)


def _ask[T](
    answer: Callable[..., T], connection: Any, sweeps: Sequence[Sweep], name: str, query: Query
) -> T:
    given = dict(query)
    filters = parse_filters(
        query, ["by", "rule", "tolerance", *registry.PARAMETERS, *FIGURE_OPTIONS]
    )
    by = [part.strip() for key, text in query if key == "by" for part in text.split(",")]
    phase: Filters = (
        {} if registry.kind_named(name).takes_trials else {"phase": [Phase.FINAL.value]}
    )
    each = filters_for_each(connection, [sweep.id for sweep in sweeps], filters)
    selections = [
        Selection(
            connection,
            sweep.id,
            own if sweep.search == GridSearch.name else phase | own,
            given.get("rule"),
        )
        for sweep, own in zip(sweeps, each, strict=True)
    ]
    return answer(
        name,
        *selections,
        by=[part for part in by if part] if by else None,
        rule=given.get("rule"),
        tolerance=given.get("tolerance"),
        parameters={key: value for key, value in query if key in registry.PARAMETERS},
    )
