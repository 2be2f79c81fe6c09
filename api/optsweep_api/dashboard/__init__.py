"""The dashboard: pages rendered by the server from the API's own replies."""

from fastapi import FastAPI
from starlette.staticfiles import StaticFiles

from optsweep_api.access import STATIC
from optsweep_api.dashboard.errors import ErrorPages
from optsweep_api.dashboard.headers import SecurityHeaders
from optsweep_api.dashboard.pages import (
    datasets,
    files,
    findings,
    overlay,
    runs,
    service,
    sign_in,
    start,
    sweeps,
)


def mount_dashboard(app: FastAPI) -> None:
    """Call this after the gate is added, so that its refusals get pages and headers too."""
    # Files come first, or a run's page would take `/runs/1.json` for its own.
    for pages in (files, sweeps, findings, runs, overlay, start, datasets, service, sign_in):
        app.include_router(pages.router, include_in_schema=False)
    app.mount(f"{STATIC}swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
    app.mount(STATIC.rstrip("/"), StaticFiles(packages=[(__name__, "static")]))
    app.add_middleware(ErrorPages)
    app.add_middleware(SecurityHeaders)
