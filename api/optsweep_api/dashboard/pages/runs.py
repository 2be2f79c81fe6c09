"""A sweep's runs as a table, and one run in full."""

from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl

from fastapi import APIRouter, Query, Request, Response

from optsweep_api.dashboard.pages.sweeps import sweep_page
from optsweep_api.dashboard.rendering import page
from optsweep_api.dashboard.view import PageQuery, filter_controls
from optsweep_api.dependencies import Id, Shared
from optsweep_api.problems import describe
from optsweep_api.routes.sweeps import Stored
from optsweep_api.services import Services
from optsweep_api.summaries import RUN_PARAMETERS, selected_runs
from optsweep_core.analysis.registry import FIGURE_FORMATS
from optsweep_core.domain.errors import Invalid, NotFound
from optsweep_core.domain.runs.records import Result
from optsweep_core.domain.runs.rules import RULES, rule_text, threshold_of
from optsweep_core.domain.service.replies import Sweep
from optsweep_core.domain.specs.factors import FACTORS, SYNTHETIC_FACTORS
from optsweep_core.search.grid import GridSearch
from optsweep_core.storage import sweeps
from optsweep_core.storage.run_details import get_run

router = APIRouter()

RUNS_A_PAGE = 50
MEASURES = ("final_loss", "relative_gap", "data_passes", "seconds")


@router.get("/sweeps/{sweep_id}/runs")
def list_runs(
    sweep: Stored,
    request: Request,
    services: Shared,
    number: Annotated[int, Query(alias="page", ge=1)] = 1,
) -> Response:
    view, table, problem = PageQuery.of(request), None, None
    phase = ["phase"] * (sweep.search != GridSearch.name)
    try:
        table = _table(services, sweep, view, number)
    except (Invalid, NotFound) as error:
        problem = describe(error)
    return sweep_page(
        request,
        services,
        sweep,
        "runs",
        problem.status if problem else 200,
        table=table,
        problem=problem,
        controls=filter_controls(services, [sweep], view, ["diverged", "outcome", "state", *phase]),
        factors=[
            *phase,
            "optimizer",
            *(n for n in sweep.varied if n in FACTORS and n != "optimizer"),
        ],
        measures=MEASURES,
        rules=RULES,
    )


def _table(services: Services, sweep: Sweep, view: PageQuery, number: int) -> dict[str, Any]:
    with services.db.snapshot() as connection:
        query = PageQuery((*view.filters.pairs, *view.only("sort", *RUN_PARAMETERS).pairs))
        selection = selected_runs(connection, sweep, query.pairs, ["sort"])
        total = sum(selection.counts.model_dump().values())
        pages = max(-(-total // RUNS_A_PAGE), 1)
        number = min(number, pages)
        skipped = (number - 1) * RUNS_A_PAGE
        runs = selection.page(RUNS_A_PAGE, skipped, view.get("sort", "id")).items
        threshold = threshold_of(selection.controls)
    return {
        "exported": query,
        "rule": selection.rule,
        "rule_text": rule_text(selection.rule, threshold),
        "threshold": threshold,
        "runs": runs,
        "total": total,
        "skipped": skipped,
        "number": number,
        "pages": pages,
    }


@router.get("/runs/{run_id}")
def one_run(
    run_id: Id,
    request: Request,
    services: Shared,
    x: Literal["steps", "passes", "seconds"] = "steps",
    listing: Annotated[str, Query(alias="from")] = "",
) -> Response:
    """`listing` is the query of the list of runs from which the reader has come."""
    run = get_run(services.db, run_id)
    return page(
        request,
        "run",
        run=run,
        sweep=sweeps.get(services.db, run.sweep_id),
        x=x,
        view=PageQuery.of(request),
        listing=PageQuery(tuple(parse_qsl(listing))),
        endings=FIGURE_FORMATS,
        factors=FACTORS,
        meaningless=() if run.n_samples else SYNTHETIC_FACTORS,
        measures=MEASURES,
        results=list(Result.model_fields),
    )
