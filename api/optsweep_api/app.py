"""Assembles the application."""

from fastapi import FastAPI

from optsweep_api.access import Gate
from optsweep_api.body_limit import BodyLimit
from optsweep_api.dashboard import mount_dashboard
from optsweep_api.metrics import RequestTimer, create_registry
from optsweep_api.openapi import complete_document
from optsweep_api.problems import install_handlers
from optsweep_api.routes import bundles, datasets, runs, service, summaries, sweeps, traces
from optsweep_api.services import Services


def create_app(services: Services) -> FastAPI:
    app = FastAPI(
        title="optsweep",
        summary="Post a sweep of optimizers; read its runs, summaries and figures.",
        version=service.VERSION,
        docs=None,
    )
    app.state.services = services
    app.state.registry = create_registry(services.db)
    for routes in (sweeps, bundles, runs, traces, summaries, datasets, service):
        app.include_router(routes.router)
    install_handlers(app)
    complete_document(app)
    # The last one added is the first to see a request.
    app.add_middleware(BodyLimit, limits=services.settings)
    app.add_middleware(Gate, services=services)
    mount_dashboard(app)
    app.add_middleware(RequestTimer, registry=app.state.registry)
    return app
