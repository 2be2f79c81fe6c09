"""The workers, and the API's reference."""

from fastapi import APIRouter, Request, Response

from optsweep_api.dashboard.rendering import page, redirect
from optsweep_api.dependencies import Shared
from optsweep_api.routes.service import list_workers
from optsweep_core.storage import sweeps

router = APIRouter()

MOST_WAITING = 100


@router.get("/workers")
def workers(request: Request, services: Shared) -> Response:
    slots = list_workers(services)
    held = sweeps.get_many(services.db, {slot.sweep_id for slot in slots if slot.sweep_id})
    names, waiting = {one.id: one.name for one in held}, sweeps.waiting(services.db, MOST_WAITING)
    return page(request, "workers", workers=slots, names=names, waiting=waiting)


@router.get("/docs")
def docs(request: Request) -> Response:
    return page(request, "docs")


@router.get("/favicon.ico")
def icon() -> Response:
    """A browser asks for this when it shows a figure alone."""
    return redirect("/static/logo.svg")
