"""Summaries of one sweep or of several, as JSON, tables or figures."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Request, Response

from optsweep_api import summaries
from optsweep_api.openapi import query_parameters
from optsweep_api.routes.sweeps import Several, Stored
from optsweep_core.analysis import registry
from optsweep_core.analysis.figures.options import FIGURE_OPTIONS
from optsweep_core.domain.service.downloads import download_name
from optsweep_core.domain.service.replies import Summary, SummaryInfo, Sweep

router = APIRouter(prefix="/v1", tags=["summaries"])

MEDIA_TYPES = {
    "json": "application/json",
    "csv": "text/csv",
    "tex": "application/x-tex",
    "png": "image/png",
    "svg": "image/svg+xml",
    "pdf": "application/pdf",
}
PARAMETERS = query_parameters(
    by="Factors to group by, such as `optimizer,condition_number`",
    rule="What counts as divergent: `growth` or `threshold`",
    tolerance="The relative gap that counts as converged, in place of the spec's",
    **dict.fromkeys(registry.PARAMETERS, "For the summaries that list it at /v1/summaries"),
    **FIGURE_OPTIONS,
)
UNCHANGED = {"description": "The finished sweep's summary still has this ETag"}
FILES: Any = {200: {"content": {kind: {} for kind in MEDIA_TYPES.values()}}, 304: UNCHANGED}
Ending = Literal["png", "svg", "pdf", "csv", "tex", "json"]
Name = Annotated[
    str, Path(json_schema_extra={"enum": [info.name for info in registry.summary_infos()]})
]


@router.get("/summaries")
async def list_summaries() -> list[SummaryInfo]:
    return registry.summary_infos()


@router.get(
    "/sweeps/{sweep_id}/summaries/{name}.{ending}",
    response_class=Response,
    responses=FILES,
    openapi_extra=PARAMETERS,
)
async def summary_as_file(
    sweep: Stored,
    name: Name,
    ending: Ending,
    request: Request,
) -> Response:
    """The summary as a figure or a table."""
    return await _respond([sweep], name, ending, request)


@router.get(
    "/sweeps/{sweep_id}/summaries/{name}",
    response_model=Summary,
    responses={304: UNCHANGED},
    openapi_extra=PARAMETERS,
)
async def summary(sweep: Stored, name: Name, request: Request) -> Response:
    """The done runs that pass the filters, summarized. `complete` says if that is all of them."""
    return await _respond([sweep], name, "json", request)


@router.get(
    "/summaries/{name}.{ending}", response_class=Response, responses=FILES, openapi_extra=PARAMETERS
)
async def joint_summary_as_file(
    sweeps: Several, name: Name, ending: Ending, request: Request
) -> Response:
    """A summary of several sweeps, as a figure or a table."""
    return await _respond(sweeps, name, ending, request)


@router.get(
    "/summaries/{name}",
    response_model=Summary,
    responses={304: UNCHANGED},
    openapi_extra=PARAMETERS,
)
async def joint_summary(sweeps: Several, name: Name, request: Request) -> Response:
    """A summary of several sweeps. A run that two of them hold counts once."""
    return await _respond(sweeps, name, "json", request)


async def _respond(sweeps: list[Sweep], name: str, form: str, request: Request) -> Response:
    # A page adds `revision` only to make the browser fetch a figure again.
    ignored = ("revision",) if "sweep_id" in request.path_params else ("revision", "sweep")
    query = [pair for pair in request.query_params.multi_items() if pair[0] not in ignored]
    headers = {"Cache-Control": "private, no-cache"}
    if form != "json":
        file = f"{download_name([sweep.id for sweep in sweeps], name, query)}.{form}"
        headers["Content-Disposition"] = f'inline; filename="{file}"'
    if all(sweep.ended for sweep in sweeps):
        headers["ETag"] = tag = f'"{summaries.fingerprint(sweeps, name, form, query)}"'
        if tag in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
    content = await summaries.rendered(request, sweeps, name, form, query)
    return Response(content, headers=headers, media_type=MEDIA_TYPES[form])
