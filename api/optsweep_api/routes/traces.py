"""Runs' traces as figures: one run's, or several overlaid."""

from functools import partial
from typing import Annotated, Literal

from anyio import to_thread
from fastapi import APIRouter, Depends, Query, Request, Response

from optsweep_api.dependencies import Id, Shared
from optsweep_api.openapi import described_parameters
from optsweep_api.routes.summaries import MEDIA_TYPES
from optsweep_core.analysis.figures.options import FIGURE_OPTIONS, FigureOptions
from optsweep_core.analysis.overlay import overlay
from optsweep_core.analysis.registry import FIGURE_FORMATS
from optsweep_core.analysis.trace import trace_figure
from optsweep_core.domain.errors import Invalid, nearest
from optsweep_core.domain.runs.filters import run_ids
from optsweep_core.domain.runs.records import RunDetail
from optsweep_core.domain.values import AUTO
from optsweep_core.storage.run_details import get_run
from optsweep_core.storage.selection import Selection

router = APIRouter(prefix="/v1", tags=["runs"])

Work = Annotated[Literal["steps", "passes", "seconds"], Query(description="The x axis")]
HEADERS = {"Cache-Control": "private, no-cache"}
OPTIONS = described_parameters(FIGURE_OPTIONS)


@router.get(
    "/runs/{run_id}/trace.{ending}",
    response_class=Response,
    responses={200: {"content": {MEDIA_TYPES[ending]: {} for ending in FIGURE_FORMATS}}},
    openapi_extra=OPTIONS,
)
async def trace_as_figure(
    run_id: Id,
    ending: Literal["png", "svg", "pdf"],
    request: Request,
    services: Shared,
    x: Work = "steps",
) -> Response:
    """The run's gap, loss and gradient norm. For an unfinished run, as far as it has saved."""
    run = await to_thread.run_sync(get_run, services.db, run_id)
    options = FigureOptions.among(request.query_params)

    def draw() -> bytes:
        with services.db.connect() as connection:
            optimizers = Selection(connection, run.sweep_id, {}).optimizers
        return trace_figure(run, optimizers, x, ending, options)

    key = repr(["trace", _version(run), x, ending, options])
    content = await services.workload.cached(key, draw, 1, request)
    return Response(content, headers=HEADERS, media_type=MEDIA_TYPES[ending])


def chosen_runs(
    services: Shared,
    run: Annotated[list[str], Query(description="The runs' ids, such as `1,2`", examples=[["1"]])],
) -> list[RunDetail]:
    return [get_run(services.db, run_id) for run_id in run_ids(",".join(run))]


@router.get(
    "/overlay.{ending}",
    response_class=Response,
    responses={200: {"content": {MEDIA_TYPES[ending]: {} for ending in (*FIGURE_FORMATS, "csv")}}},
    openapi_extra=OPTIONS,
)
async def overlay_runs(
    runs: Annotated[list[RunDetail], Depends(chosen_runs)],
    ending: Literal["png", "svg", "pdf", "csv"],
    request: Request,
    services: Shared,
    metric: Annotated[str, Query(description="gap, loss, gradient_norm or a further one")] = AUTO,
    x: Work = "passes",
) -> Response:
    """The curves of any runs, from any sweeps, with the factors that differ in the legend."""
    known = ["run", "metric", "x", "revision", *FIGURE_OPTIONS]
    for name in request.query_params.keys() - set(known):
        raise Invalid("there is no such parameter", field=name[:60], fix=nearest(name, known))
    options = FigureOptions.among(request.query_params)
    key = repr(["overlay", *map(_version, runs), metric, x, ending, options])
    draw = partial(overlay, runs, metric, x, ending, options)
    content = await services.workload.cached(key, draw, 1, request)
    return Response(content, headers=HEADERS, media_type=MEDIA_TYPES[ending])


def _version(run: RunDetail) -> tuple[object, ...]:
    return run.id, run.state, run.attempt, run.trace and run.trace.step[-1]
