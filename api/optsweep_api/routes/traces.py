"""A run's trace as a figure."""

from typing import Annotated, Literal

from anyio import to_thread
from fastapi import APIRouter, Query, Request, Response

from optsweep_api.dependencies import Id, Shared
from optsweep_api.routes.summaries import MEDIA_TYPES
from optsweep_core.analysis.registry import FIGURE_FORMATS
from optsweep_core.analysis.trace import trace_figure
from optsweep_core.domain.runs.records import RunDetail
from optsweep_core.storage.selection import Selection, get_run

router = APIRouter(prefix="/v1", tags=["runs"])


@router.get(
    "/runs/{run_id}/trace.{ending}",
    response_class=Response,
    responses={200: {"content": {MEDIA_TYPES[ending]: {} for ending in FIGURE_FORMATS}}},
)
async def trace_as_figure(
    run_id: Id,
    ending: Literal["png", "svg", "pdf"],
    request: Request,
    services: Shared,
    x: Annotated[Literal["steps", "passes", "seconds"], Query(description="The x axis")] = "steps",
) -> Response:
    """The run's gap, loss and gradient norm. For an unfinished run, as far as it has saved."""

    def draw(run: RunDetail) -> bytes:
        with services.db.connect() as connection:
            optimizers = Selection(connection, run.sweep_id, {}).optimizers
        return trace_figure(run, optimizers, x, ending)

    run = await to_thread.run_sync(get_run, services.db, run_id)
    key = (
        f"trace {run.id} {run.state} {run.attempt} {run.trace and run.trace.step[-1]} {x} {ending}"
    )
    content = await services.workload.cached(key, lambda: draw(run), 1, request)
    headers = {"Cache-Control": "private, no-cache"}
    return Response(content, headers=headers, media_type=MEDIA_TYPES[ending])
