"""The workers, and the API's reference."""

from fastapi import APIRouter, Request, Response

from optsweep_api.dashboard.rendering import page, redirect
from optsweep_api.dependencies import Shared
from optsweep_api.routes.service import list_workers

router = APIRouter()


@router.get("/workers")
def workers(request: Request, services: Shared) -> Response:
    return page(request, "workers", workers=list_workers(services))


@router.get("/docs")
def docs(request: Request) -> Response:
    return page(request, "docs")


@router.get("/favicon.ico")
def icon() -> Response:
    """A browser asks for this when it shows a figure alone."""
    return redirect("/static/logo.svg")
