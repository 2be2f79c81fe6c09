"""Data sets. The upload form posts to the API's own handler, and its fields follow its options."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from optsweep_api.dashboard.rendering import page, redirect
from optsweep_api.dependencies import Caller, Shared
from optsweep_api.routes import datasets as api
from optsweep_api.services import Services
from optsweep_core.domain.errors import Conflict
from optsweep_core.domain.service.datasets import FORMATS_TEXT, Dataset, UploadOptions
from optsweep_core.domain.service.replies import SweepFilter
from optsweep_core.storage import datasets, sweeps
from optsweep_core.storage.datasets import CURSOR_PATTERN

router = APIRouter()

DATASETS_A_PAGE = 25
# Each with its description, and its type or its choices.
OPTIONS: dict[str, dict[str, Any]] = {
    name: option | option.get("anyOf", [{}])[0]
    for name, option in UploadOptions.model_json_schema()["properties"].items()
}


@router.get("/datasets")
def list_datasets(
    request: Request,
    services: Shared,
    cursor: Annotated[str | None, Query(pattern=CURSOR_PATTERN)] = None,
) -> Response:
    return page(
        request,
        "datasets",
        datasets=api.list_datasets(services, DATASETS_A_PAGE, cursor),
        cursor=cursor,
        options=OPTIONS,
        formats=FORMATS_TEXT,
        most_bytes=services.settings.max_upload_bytes,
    )


@router.post("/preview")
async def preview(request: Request, services: Shared) -> Response:
    """The part of the upload form that shows the chosen file."""
    return page(request, "preview", preview=await api.preview_dataset(request, services))


@router.get("/datasets/{dataset}")
def report(stored: api.Stored, request: Request, services: Shared) -> Response:
    return _report(request, services, stored, 200)


@router.post("/datasets/{dataset}")
def delete(dataset: str, request: Request, services: Shared, user: Caller) -> Response:
    # A double click sends the form twice.
    if stored := datasets.find(services.db, dataset):
        try:
            api.delete_dataset(stored, services, user)
        except Conflict:
            return _report(request, services, stored, Conflict.status)
    return redirect("/datasets")


def _report(request: Request, services: Services, dataset: Dataset, status: int) -> Response:
    users = sweeps.page(services.db, DATASETS_A_PAGE, None, SweepFilter(dataset=dataset.id))
    return page(request, "dataset", status, dataset=dataset, sweeps=users, refused=status != 200)
