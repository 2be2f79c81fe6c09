"""The list of sweeps, and what every page of one sweep has: its status, its actions, its spec."""

import io
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Query, Request, Response
from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from optsweep_api.dashboard.rendering import page, redirect
from optsweep_api.dashboard.view import PageQuery
from optsweep_api.dependencies import Caller, Id, Shared
from optsweep_api.routes import sweeps as api
from optsweep_api.services import Services
from optsweep_core.domain.errors import Invalid, NotFound, nearest
from optsweep_core.domain.presets import preset_names
from optsweep_core.domain.runs.records import Run, RunState
from optsweep_core.domain.service.replies import Sweep, SweepFilter
from optsweep_core.domain.values import LARGEST_WHOLE
from optsweep_core.optimizers import OPTIMIZERS
from optsweep_core.storage import datasets, sweeps
from optsweep_core.storage.selection import Selection

router = APIRouter()

SWEEPS_A_PAGE = 25
FAILURES_SHOWN = 3


@router.get("/")
def list_sweeps(
    request: Request,
    services: Shared,
    cursor: Annotated[int | None, Query(ge=0, le=LARGEST_WHOLE)] = None,
) -> Response:
    view = PageQuery.of(request).only("cursor", *SweepFilter.model_fields)
    try:
        wanted = SweepFilter.model_validate(dict(view.pairs))
    except ValidationError:
        raise Invalid(
            "no sweep has that state", field="state", fix=nearest(view.get("state"), RunState)
        ) from None
    found = api.list_sweeps(services, wanted, SWEEPS_A_PAGE, cursor)
    before, previous = sweeps.place_of(services.db, cursor, SWEEPS_A_PAGE, wanted)
    return page(
        request,
        "sweeps",
        sweeps=found,
        before=before,
        previous=previous,
        view=view,
        presets=preset_names(),
        states=list(RunState),
        optimizers=list(OPTIMIZERS),
    )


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
    sweep_id: Id,
    user: Caller,
    action: Annotated[Literal["cancel", "retry", "delete"], Form()],
    request: Request,
    services: Shared,
) -> Response:
    """Posted to the page that the reader is on, so that they come back to it as it was set."""
    try:
        sweep = sweeps.get(services.db, sweep_id)
    except NotFound:
        if action == "delete":  # A double click has sent the form twice.
            return redirect("/")
        raise
    user.require_control(sweep.owner, "sweep")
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
    values["used"] = datasets.used_by(services.db, sweep.id) if "dataset" in sweep.spec else []
    return page(request, template, status, sweep=sweep, failures=failures, view=view, **values)


def spec_text(document: dict[str, Any]) -> str:
    """As the presets are written: a line for each key."""
    yaml, spec, text = YAML(), CommentedMap(document), io.StringIO()
    yaml.default_flow_style = True
    spec.fa.set_block_style()
    yaml.dump(spec, text)
    return text.getvalue()
