"""The findings of one sweep or of several. The registry says which summaries there are."""

import json
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from anyio import to_thread
from fastapi import APIRouter, Request, Response

from optsweep_api import summaries
from optsweep_api.dashboard.links import row_links
from optsweep_api.dashboard.pages.sweeps import sweep_page
from optsweep_api.dashboard.rendering import page
from optsweep_api.dashboard.view import PageQuery, filter_controls, varied_among
from optsweep_api.dependencies import Shared
from optsweep_api.problems import describe
from optsweep_api.routes.summaries import MEDIA_TYPES
from optsweep_api.routes.sweeps import Stored, several
from optsweep_api.services import Services
from optsweep_core.analysis import registry
from optsweep_core.analysis.figures.options import FIGURE_OPTIONS
from optsweep_core.analysis.trace_columns import WORK
from optsweep_core.analysis.tuning import BEST
from optsweep_core.domain.errors import Invalid, NotFound, nearest, shown
from optsweep_core.domain.runs.rules import RULES
from optsweep_core.domain.service.replies import Column, ProblemDocument, SummaryInfo, Sweep
from optsweep_core.domain.specs.factors import FACTORS, SWEEP
from optsweep_core.domain.text.cells import format_cell
from optsweep_core.search import SEARCHES
from optsweep_core.search.grid import GridSearch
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
    status, values = await _findings(
        request, services, [sweep], PageQuery.of(request).without(SWEEP)
    )
    return await to_thread.run_sync(
        partial(sweep_page, request, services, sweep, "findings", status, **values)
    )


@router.get("/summaries")
async def joint_findings(request: Request, services: Shared) -> Response:
    view = PageQuery.of(request)
    if not (ids := view.values(SWEEP)):
        raise Invalid("No sweep is chosen", fix="Tick some in the list of sweeps")
    sweeps = await to_thread.run_sync(several, services, ids)
    view = view.set(sweep=",".join(str(sweep.id) for sweep in sweeps))
    status, values = await _findings(request, services, sweeps, view)
    return page(request, "findings", status, view=view, **values)


async def _findings(
    request: Request, services: Services, sweeps: list[Sweep], view: PageQuery
) -> tuple[int, dict[str, Any]]:
    """The page's status, and what its template needs."""
    infos, search = registry.summary_infos(), SEARCHES.get(sweeps[0].search)
    name = view.get("summary", (search and search.answer) or infos[0].name)
    if not (chosen := [info for info in infos if name in (info.name, EVERY_SUMMARY)]):
        raise NotFound(f"There is no summary {shown(name)}", fix=nearest(name, registry.KINDS))
    parameters = {} if name == EVERY_SUMMARY else chosen[0].parameters
    offer = await to_thread.run_sync(_offer, services, sweeps)
    if name != EVERY_SUMMARY and registry.KINDS[name].takes_metrics:
        parameters["metric"] += offer.metrics
    if "baseline" in parameters:
        names = [label.partition("(")[0] for label in offer.optimizers]
        parameters["baseline"] += dict.fromkeys(
            names if view.get("settings") == BEST else offer.optimizers
        )
    by = _grouping(view)
    query = PageQuery(
        (*view.only("rule", "tolerance", *parameters, *FIGURE_OPTIONS).pairs, *view.filters.pairs)
    )
    if by:
        query = query.set(by="" if by == [UNGROUPED] else ",".join(by))

    answers = [await _ask(request, sweeps, info, query) for info in chosen]
    always = ["outcome", *["phase"] * any(sweep.search != GridSearch.name for sweep in sweeps)]
    return Invalid.status if all(answer.problem for answer in answers) else 200, {
        "sweeps": sweeps,
        "infos": infos,
        "name": name,
        "answers": answers,
        "endings": list(dict.fromkeys([*registry.FIGURE_FORMATS, *MEDIA_TYPES])),
        "by": by,
        "varied": offer.varied + [SWEEP] * (len(sweeps) > 1),
        "rules": list(RULES),
        "parameters": {key: _offered(choices, offer.varied) for key, choices in parameters.items()},
        "controls": await to_thread.run_sync(filter_controls, services, sweeps, view, always),
    }


class ControlChoices(NamedTuple):
    """What a page's controls can choose from."""

    varied: list[str]
    metrics: list[str]
    optimizers: list[str]


def _offer(services: Services, sweeps: list[Sweep]) -> ControlChoices:
    with services.db.connect() as connection:
        each = [Selection(connection, sweep.id, {}) for sweep in sweeps]
        labels = (str(label) for one in each for label in one.levels("optimizer", ROWS_SHOWN))
        metrics = sorted({name for one in each for name in one.metric_names})
        return ControlChoices(varied_among(each), metrics, list(dict.fromkeys(labels)))


def _grouping(view: PageQuery) -> list[str]:
    names = [part.strip() for part in ",".join(view.values("by")).split(",")]
    if names[0] == UNGROUPED:
        return [UNGROUPED]
    return [name for name in dict.fromkeys(names) if name not in ("", UNGROUPED)]


async def _ask(
    request: Request, sweeps: list[Sweep], info: SummaryInfo, query: PageQuery
) -> SummaryCard:
    try:
        content = await summaries.rendered(
            request, sweeps, info.name, "json", query.without(*FIGURE_OPTIONS).pairs
        )
        if query.only(*FIGURE_OPTIONS).pairs:  # An image cannot say why it was refused.
            await summaries.rendered(request, sweeps, info.name, "svg", query.pairs)
    except Invalid as error:
        return SummaryCard(info, query, problem=describe(error))
    return SummaryCard(info, query, await to_thread.run_sync(_cut, content, sweeps, query))


def _cut(content: bytes, sweeps: list[Sweep], query: PageQuery) -> dict[str, Any]:
    """With the cells of its first rows in place of all its rows."""
    summary: dict[str, Any] = json.loads(content)
    columns, rows = [Column(**column) for column in summary["columns"]], summary["rows"]
    cells = [[format_cell(column, row) for column in columns] for row in rows[:ROWS_SHOWN]]
    links = [row_links(sweeps, summary, query, row) for row in rows[:ROWS_SHOWN]]
    return summary | {"links": links, "rows": cells, "total": len(rows)}


def _offered(choices: list[str], varied: list[str]) -> list[str]:
    """Of factors, only those that the sweep varies are worth a choice."""
    if choices == list(WORK):  # Steps and passes are factors too, but here they are axes.
        return choices
    options = [name for name in varied if name not in FACTORS and "optimizer" in choices]
    return [c for c in choices if c not in FACTORS or c in varied] + options
