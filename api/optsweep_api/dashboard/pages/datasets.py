"""Data sets. The upload form posts to the API's own handler, and its fields follow its options."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from optsweep_api.dashboard.rendering import page, redirect
from optsweep_api.dependencies import Caller, Shared
from optsweep_api.routes import datasets as api
from optsweep_core.domain.service.datasets import UploadOptions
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
        most_bytes=services.settings.max_upload_bytes,
    )


@router.get("/datasets/{dataset}")
def report(stored: api.Stored, request: Request) -> Response:
    return page(request, "dataset", dataset=stored)


@router.post("/datasets/{dataset}")
def delete(stored: api.Stored, services: Shared, user: Caller) -> Response:
    api.delete_dataset(stored, services, user)
    return redirect("/datasets")
