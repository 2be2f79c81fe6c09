"""A sweep's runs as a table, and one run in full."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from optsweep_api.dashboard.pages.sweeps import sweep_page
from optsweep_api.dashboard.rendering import page
from optsweep_api.dashboard.view import PageQuery, filter_controls
from optsweep_api.dependencies import Id, Shared
from optsweep_api.problems import describe
from optsweep_api.routes.sweeps import Stored
from optsweep_api.services import Services
from optsweep_core.analysis.registry import FIGURE_FORMATS
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.runs.filters import parse_filters
from optsweep_core.domain.runs.records import Result
from optsweep_core.domain.service.replies import Sweep
from optsweep_core.domain.specs.factors import FACTORS, SYNTHETIC_FACTORS
from optsweep_core.search.grid import GridSearch
from optsweep_core.storage import sweeps
from optsweep_core.storage.selection import Selection, get_run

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
    except Invalid as error:
        problem = describe(error)
    return sweep_page(
        request,
        services,
        sweep,
        "runs",
        problem.status if problem else 200,
        table=table,
        problem=problem,
        controls=filter_controls(services, [sweep], view, ["outcome", "state", *phase]),
        factors=[
            *phase,
            "optimizer",
            *(n for n in sweep.varied if n in FACTORS and n != "optimizer"),
        ],
        measures=MEASURES,
    )


def _table(services: Services, sweep: Sweep, view: PageQuery, number: int) -> dict[str, Any]:
    with services.db.snapshot() as connection:
        selection = Selection(connection, sweep.id, parse_filters(view.filters.pairs))
        total = sum(selection.counts.model_dump().values())
        pages = max(-(-total // RUNS_A_PAGE), 1)
        number = min(number, pages)
        skipped = (number - 1) * RUNS_A_PAGE
        runs = selection.page(RUNS_A_PAGE, skipped, view.get("sort", "id")).items
    return {"runs": runs, "total": total, "skipped": skipped, "number": number, "pages": pages}


@router.get("/runs/{run_id}")
def one_run(
    run_id: Id,
    request: Request,
    services: Shared,
    x: Literal["steps", "passes", "seconds"] = "steps",
) -> Response:
    run = get_run(services.db, run_id)
    return page(
        request,
        "run",
        run=run,
        sweep=sweeps.get(services.db, run.sweep_id),
        x=x,
        endings=FIGURE_FORMATS,
        factors=FACTORS,
        meaningless=() if run.n_samples else SYNTHETIC_FACTORS,
        measures=MEASURES,
        results=list(Result.model_fields),
    )
