"""Uploading, reading and deleting data sets."""

import io
from itertools import chain
from typing import Annotated, Any

import structlog
from anyio import to_thread
from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from numpy.lib import format as npy
from scipy.sparse import save_npz

from optsweep_api import uploads
from optsweep_api.dependencies import Caller, Shared
from optsweep_core.domain.errors import Conflict
from optsweep_core.domain.service.datasets import (
    FORMATS_TEXT,
    Dataset,
    DatasetPage,
    Preview,
    UploadOptions,
)
from optsweep_core.storage import datasets

log = structlog.get_logger()
router = APIRouter(prefix="/v1/datasets", tags=["data sets"])

BINARY = "application/octet-stream"
EXAMPLE = {"file": "x,y\n1,2.1\n2,3.9\n3,6.2\n", "target": "y", "name": "line"}


def _upload_body() -> dict[str, Any]:
    """Written out, since the route reads its form itself to bound it."""
    schema = UploadOptions.model_json_schema()
    for option in schema["properties"].values():
        # A form has no null: an option is given or left out.
        option |= option.pop("anyOf", [{}])[0]
        del option["default"]
    file = {
        "type": "string",
        "format": "binary",
        "contentMediaType": BINARY,
        "description": FORMATS_TEXT,
    }
    schema |= {"required": ["file"], "properties": {"file": file} | schema["properties"]}
    form = {"schema": schema, "example": EXAMPLE}
    return {"requestBody": {"required": True, "content": {"multipart/form-data": form}}}


def _stored(
    services: Shared,
    dataset: Annotated[str, Path(description="Its id or name", examples=[EXAMPLE["name"]])],
) -> Dataset:
    return datasets.get(services.db, dataset)


Stored = Annotated[Dataset, Depends(_stored)]


@router.post("", status_code=201, openapi_extra=_upload_body())
async def upload_dataset(
    request: Request, response: Response, services: Shared, user: Caller
) -> Dataset:
    """Store a file's numbers, and report what became of each column and row.

    Uploading your own data again gives the data set that is there, so a retry is safe.
    """
    dataset = await uploads.receive(request, services, user)
    response.headers["Location"] = f"{router.prefix}/{dataset.id}"
    return dataset


@router.post("/preview", openapi_extra=_upload_body())
async def preview_dataset(request: Request, services: Shared) -> Preview:
    """The file's columns, their types and first rows, as they would be read. Nothing is stored."""
    return await uploads.look_at(request, services)


@router.get("")
def list_datasets(
    services: Shared,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[str | None, Query(pattern=datasets.CURSOR_PATTERN)] = None,
) -> DatasetPage:
    """Newest first. Pass `next` as `cursor` for the following page."""
    return datasets.page(services.db, limit, cursor)


@router.get("/{dataset}")
async def get_dataset(stored: Stored) -> Dataset:
    """What was measured, and the report on how the file was read."""
    return stored


@router.get(
    "/{dataset}/table.npy",
    response_class=StreamingResponse,
    responses={200: {"content": {BINARY: {}}}},
)
async def get_table(stored: Stored, services: Shared) -> StreamingResponse:
    """The float64 table for `numpy.load`: the features in order, then the target."""
    if stored.n_entries is not None:
        raise Conflict("The data set is sparse", fix="Ask for table.npz in place of table.npy")
    rows, width = stored.n_samples, stored.n_features + 1
    header = io.BytesIO()
    npy.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (rows, width)}
    )
    # With the length known, a client sees it if a deletion cuts the table short.
    headers = {"Content-Length": str(header.tell() + 8 * rows * width)}
    content = chain([header.getvalue()], datasets.chunks(services.db, stored.id))
    return StreamingResponse(content, headers=headers, media_type=BINARY)


@router.get(
    "/{dataset}/table.npz", response_class=Response, responses={200: {"content": {BINARY: {}}}}
)
async def get_sparse_table(stored: Stored, services: Shared) -> Response:
    """The same table of a sparse data set, for `scipy.sparse.load_npz`."""
    if stored.n_entries is None:
        raise Conflict("The data set is dense", fix="Ask for table.npy in place of table.npz")

    def pack() -> bytes:
        save_npz(file := io.BytesIO(), datasets.read_table(services.db, stored), compressed=False)
        return file.getvalue()

    return Response(
        await to_thread.run_sync(pack, limiter=services.workload.files), media_type=BINARY
    )


@router.delete("/{dataset}", status_code=204)
def delete_dataset(stored: Stored, services: Shared, user: Caller) -> None:
    """For its owner or an admin. Refused with 409 while a sweep uses it."""
    user.require_control(stored.owner, "data set")
    datasets.delete(services.db, stored.id)
    log.info("data set deleted", dataset_id=stored.id)
