"""A sweep as one file, to take to another server."""

from contextlib import ExitStack
from functools import partial
from tempfile import TemporaryFile
from typing import IO

import structlog
from anyio import to_thread, wrap_file
from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from optsweep_api import uploads
from optsweep_api.dependencies import Caller, IdempotencyKey, Shared
from optsweep_api.downloads import download
from optsweep_api.routes.sweeps import Stored
from optsweep_api.services import Services
from optsweep_core.bundles.archive import Archive
from optsweep_core.domain.service.datasets import Dataset
from optsweep_core.domain.service.replies import Sweep
from optsweep_core.domain.service.users import User
from optsweep_core.storage import bundles, sweeps
lazy from optsweep_core.bundles.checks import Census, checked_controls, checked_table

log = structlog.get_logger()
router = APIRouter(prefix="/v1/sweeps", tags=["bundles"])

ZIP = "application/zip"
FILE = {"type": "string", "format": "binary", "contentMediaType": ZIP}
FORM = {"type": "object", "required": ["file"], "properties": {"file": FILE}}
BODY = {"multipart/form-data": {"schema": FORM}, ZIP: {"schema": FILE}}
FORM_FIX = "Send it as in `curl -F file=@sweep.zip`"


@router.get(
    "/{sweep_id}/bundle.zip",
    response_class=StreamingResponse,
    responses={200: {"content": {ZIP: {}}}},
)
async def export_bundle(sweep: Stored, request: Request, services: Shared) -> StreamingResponse:
    """The spec, runs, traces, versions and data sets of a sweep that has ended."""
    write = partial(bundles.export, services.db, sweep.id)
    return await download(request, sweep.total, write, f"sweep-{sweep.id}.zip", ZIP)


@router.post(
    "/import", status_code=201, openapi_extra={"requestBody": {"required": True, "content": BODY}}
)
async def import_bundle(
    request: Request,
    response: Response,
    services: Shared,
    user: Caller,
    idempotency_key: IdempotencyKey = None,
) -> Sweep:
    """Store a bundle as a sweep that is marked `imported`. Nothing in it is executed or reused."""

    async def store(file: IO[bytes]) -> Sweep:
        given = services, user, idempotency_key or None, file
        return await to_thread.run_sync(_import, *given, limiter=services.workload.files)

    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        async with uploads.received_file(request, 0, FORM_FIX) as (upload, _):
            sweep = await store(upload.file)
    else:
        with uploads.needing_room(), TemporaryFile() as file:
            async for block in request.stream():
                await wrap_file(file).write(block)
            sweep = await store(file)
    response.headers["Location"] = f"/v1/sweeps/{sweep.id}"
    return sweep


def _import(services: Services, user: User, key: str | None, file: IO[bytes]) -> Sweep:
    db, limits = services.db, services.settings
    archive = Archive(file, limits)
    if key and (earlier := bundles.find_repeat(db, user.name, key, archive.manifest)):
        return sweeps.get(db, earlier)
    controls, census = checked_controls(archive, limits), Census(archive)
    used: dict[str, Dataset] = {}
    with ExitStack() as files:
        tables = [
            (dataset, checked_table(archive, number, files.enter_context(TemporaryFile()), limits))
            for number, dataset in enumerate(archive.manifest.datasets, 1)
        ]
        # Only now, with all of it checked, is anything stored.
        for dataset, table in tables:
            kept = uploads.keep(services, user, table, None, f"{dataset.name}.npy")
            used |= dict.fromkeys(dataset.references, kept)
    sweep_id = bundles.store(db, archive, census, controls, used, owner=user.name, key=key)
    log.info("sweep imported", sweep_id=sweep_id, owner=user.name, runs=archive.manifest.total)
    return sweeps.get(db, sweep_id)
