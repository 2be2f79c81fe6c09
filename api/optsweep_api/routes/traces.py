"""A run's trace as a figure."""

from typing import Annotated, Literal

from anyio import to_thread
from fastapi import APIRouter, Query, Response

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
    services: Shared,
    x: Annotated[Literal["steps", "passes", "seconds"], Query(description="The x axis")] = "steps",
) -> Response:
    """The run's gap, loss and gradient norm. For a run that is not done, a figure that says so."""

    def draw(run: RunDetail) -> bytes:
        with services.db.connect() as connection:
            optimizers = Selection(connection, run.sweep_id, {}).optimizers
        return trace_figure(run, optimizers, x, ending)

    run = await to_thread.run_sync(get_run, services.db, run_id)
    content = await services.cached(f"trace {run.id} {run.state} {x} {ending}", lambda: draw(run))
    headers = {"Cache-Control": "private, no-cache"}
    return Response(content, headers=headers, media_type=MEDIA_TYPES[ending])
