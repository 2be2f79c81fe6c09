"""A sweep's findings. The summaries, their parameters and their columns come from the registry."""

import json
from dataclasses import dataclass
from typing import Any

from anyio import to_thread
from fastapi import APIRouter, Request, Response

from optsweep_api import summaries
from optsweep_api.dashboard.pages.sweeps import sweep_page
from optsweep_api.dashboard.view import PageQuery, filter_controls
from optsweep_api.dependencies import Shared
from optsweep_api.problems import describe
from optsweep_api.routes.summaries import MEDIA_TYPES
from optsweep_api.routes.sweeps import Stored
from optsweep_api.services import Services
from optsweep_core.analysis import registry
from optsweep_core.analysis.query import RULES
from optsweep_core.domain.errors import Invalid, NotFound, nearest, shown
from optsweep_core.domain.service.replies import Column, ProblemDocument, SummaryInfo, Sweep
from optsweep_core.domain.specs.factors import FACTORS
from optsweep_core.domain.text.cells import format_cell
from optsweep_core.storage.selection import Selection

router = APIRouter()

ROWS_SHOWN = 100
EVERY_SUMMARY = "all"
# The API takes a blank `by` for no grouping, but on a page a blank is the default.
UNGROUPED = "none"


@dataclass(frozen=True)
class SummaryCard:
    """The API's reply to one query, cut to what a page shows, or its refusal."""

    info: SummaryInfo
    query: PageQuery
    summary: dict[str, Any] | None = None
    problem: ProblemDocument | None = None


@router.get("/sweeps/{sweep_id}")
async def findings(sweep: Stored, request: Request, services: Shared) -> Response:
    view, infos = PageQuery.of(request), registry.summary_infos()
    name = view.get("summary", infos[0].name)
    if not (chosen := [info for info in infos if name in (info.name, EVERY_SUMMARY)]):
        raise NotFound(f"There is no summary {shown(name)}", fix=nearest(name, registry.KINDS))
    parameters = {} if name == EVERY_SUMMARY else chosen[0].parameters
    if name != EVERY_SUMMARY and registry.KINDS[name].takes_metrics:
        parameters["metric"] += await to_thread.run_sync(_metric_names, services, sweep)
    by = _grouping(view)
    query = PageQuery((*view.only("rule", "tolerance", *parameters).pairs, *view.filters.pairs))
    if by:
        query = query.set(by="" if by == [UNGROUPED] else ",".join(by))

    answers = [await _ask(services, sweep, info, query) for info in chosen]

    def respond() -> Response:
        return sweep_page(
            request,
            services,
            sweep,
            "findings",
            Invalid.status if all(answer.problem for answer in answers) else 200,
            infos=infos,
            name=name,
            answers=answers,
            endings=list(dict.fromkeys([*registry.FIGURE_FORMATS, *MEDIA_TYPES])),
            by=by,
            rules=list(RULES),
            parameters={key: _offered(choices, sweep) for key, choices in parameters.items()},
            controls=filter_controls(services, sweep, view, ["outcome"]),
        )

    return await to_thread.run_sync(respond)


def _metric_names(services: Services, sweep: Sweep) -> list[str]:
    with services.db.connect() as connection:
        return Selection(connection, sweep.id, {}).metric_names


def _grouping(view: PageQuery) -> list[str]:
    names = [part.strip() for part in ",".join(view.values("by")).split(",")]
    if names[0] == UNGROUPED:
        return [UNGROUPED]
    return [name for name in dict.fromkeys(names) if name not in ("", UNGROUPED)]


async def _ask(
    services: Services, sweep: Sweep, info: SummaryInfo, query: PageQuery
) -> SummaryCard:
    try:
        content = await summaries.rendered(services, sweep, info.name, "json", query.pairs)
    except Invalid as error:
        return SummaryCard(info, query, problem=describe(error))
    return SummaryCard(info, query, await to_thread.run_sync(_cut, content))


def _cut(content: bytes) -> dict[str, Any]:
    """With the cells of its first rows in place of all its rows."""
    summary: dict[str, Any] = json.loads(content)
    columns, rows = [Column(**column) for column in summary["columns"]], summary["rows"]
    cells = [[format_cell(column, row) for column in columns] for row in rows[:ROWS_SHOWN]]
    return summary | {"rows": cells, "total": len(rows)}


def _offered(choices: list[str], sweep: Sweep) -> list[str]:
    """Of factors, only those that the sweep varies are worth a choice."""
    options = [name for name in sweep.varied if name not in FACTORS and "optimizer" in choices]
    return [c for c in choices if c not in FACTORS or c in sweep.varied] + options
