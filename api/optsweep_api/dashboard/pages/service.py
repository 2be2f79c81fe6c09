"""The workers, and the API's reference."""

from fastapi import APIRouter, Request, Response

from optsweep_api.dashboard.rendering import page
from optsweep_api.dependencies import Shared
from optsweep_api.routes.service import list_workers

router = APIRouter()


@router.get("/workers")
def workers(request: Request, services: Shared) -> Response:
    return page(request, "workers", workers=list_workers(services))


@router.get("/docs")
def docs(request: Request) -> Response:
    return page(request, "docs")
