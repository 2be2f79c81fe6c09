"""The list of sweeps, and what every page of one sweep has: its status, its actions, its spec."""

import io
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Query, Request, Response
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from optsweep_api.dashboard.rendering import page, redirect
from optsweep_api.dashboard.view import PageQuery
from optsweep_api.dependencies import Shared
from optsweep_api.routes import sweeps as api
from optsweep_api.services import Services
from optsweep_core.domain.presets import preset_names
from optsweep_core.domain.runs.records import Run, RunState
from optsweep_core.domain.service.replies import Sweep
from optsweep_core.domain.values import LARGEST_WHOLE
from optsweep_core.storage.selection import Selection

router = APIRouter()

SWEEPS_A_PAGE = 25
FAILURES_SHOWN = 3


@router.get("/")
def list_sweeps(
    request: Request,
    services: Shared,
    cursor: Annotated[int | None, Query(ge=0, le=LARGEST_WHOLE)] = None,
    owner: str | None = None,
) -> Response:
    found = api.list_sweeps(services, SWEEPS_A_PAGE, cursor, owner or None)
    view = PageQuery.of(request).only("cursor", "owner")
    return page(request, "sweeps", sweeps=found, view=view, presets=preset_names())


@router.get("/sweeps/{sweep_id}/status")
def status(sweep: api.Stored, request: Request, services: Shared) -> Response:
    """The head of a sweep's pages alone, which is cheap enough to ask for every second."""
    return sweep_page(request, services, sweep, "status")


@router.get("/sweeps/{sweep_id}/spec")
def spec(sweep: api.Stored, request: Request, services: Shared) -> Response:
    return sweep_page(request, services, sweep, "spec", text=spec_text(sweep.spec))


@router.post("/sweeps/{sweep_id}")
@router.post("/sweeps/{sweep_id}/runs")
@router.post("/sweeps/{sweep_id}/spec")
def act(
    sweep: api.Controlled,
    action: Annotated[Literal["cancel", "retry", "delete"], Form()],
    request: Request,
    services: Shared,
) -> Response:
    """Posted to the page that the reader is on, so that they come back to it as it was set."""
    {"cancel": api.cancel, "retry": api.retry, "delete": api.delete}[action](sweep, services)
    return redirect(
        "/" if action == "delete" else f"{request.scope['path']}{PageQuery.of(request)}"
    )


def sweep_page(
    request: Request,
    services: Services,
    sweep: Sweep,
    template: str,
    status: int = 200,
    /,
    **values: Any,
) -> Response:
    failures: list[Run] = []
    if sweep.counts.failed:
        with services.db.connect() as connection:
            failed = Selection(connection, sweep.id, {"state": [RunState.FAILED]})
            failures = failed.page(FAILURES_SHOWN, None).items
    view = PageQuery.of(request)
    return page(request, template, status, sweep=sweep, failures=failures, view=view, **values)


def spec_text(document: dict[str, Any]) -> str:
    """As the presets are written: a line for each key."""
    yaml, spec, text = YAML(), CommentedMap(document), io.StringIO()
    yaml.default_flow_style = True
    spec.fa.set_block_style()
    yaml.dump(spec, text)
    return text.getvalue()
