"""Submitting, following and controlling sweeps."""

from collections.abc import AsyncIterator
from typing import Annotated

import structlog
from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from optsweep_api import submission
from optsweep_api.access import is_still_allowed
from optsweep_api.dependencies import Caller, Id, IdempotencyKey, Shared
from optsweep_api.openapi import SPEC_BODY
from optsweep_core.domain.errors import Conflict
from optsweep_core.domain.runs.filters import sweep_ids
from optsweep_core.domain.service.replies import Plan, Sweep, SweepFilter, SweepPage
from optsweep_core.domain.values import LARGEST_WHOLE
from optsweep_core.storage import control, sweeps

log = structlog.get_logger()
router = APIRouter(prefix="/v1/sweeps", tags=["sweeps"])


def _stored(services: Shared, sweep_id: Id) -> Sweep:
    return sweeps.get(services.db, sweep_id)


Stored = Annotated[Sweep, Depends(_stored)]


def several(
    services: Shared,
    sweep: Annotated[
        list[str], Query(description="The sweeps' ids, such as `1,2`", examples=[["1"]])
    ],
) -> list[Sweep]:
    return [sweeps.get(services.db, sweep_id) for sweep_id in sweep_ids(",".join(sweep))]


Several = Annotated[list[Sweep], Depends(several)]


async def _controlled(sweep: Stored, user: Caller) -> Sweep:
    user.require_control(sweep.owner, "sweep")
    return sweep


Controlled = Annotated[Sweep, Depends(_controlled)]


@router.post("", status_code=202, openapi_extra=SPEC_BODY)
async def submit(
    request: Request,
    response: Response,
    services: Shared,
    user: Caller,
    idempotency_key: IdempotencyKey = None,
) -> Sweep:
    """Accept a spec, in JSON or YAML. A repeated `Idempotency-Key` gives the same sweep again."""
    sweep = await submission.submit(request, services, user, await request.body(), idempotency_key)
    response.headers["Location"] = f"/v1/sweeps/{sweep.id}"
    return sweep


@router.post("/plan", openapi_extra=SPEC_BODY)
async def plan(request: Request, services: Shared) -> Plan:
    """Count a spec's runs and warn of flaws in its design. Nothing is stored."""
    return await submission.plan(request, services, await request.body())


@router.get("")
def list_sweeps(
    services: Shared,
    wanted: Annotated[SweepFilter, Depends()],
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[int | None, Query(ge=0, le=LARGEST_WHOLE)] = None,
) -> SweepPage:
    """Newest first. Pass `next` as `cursor` for the following page."""
    return sweeps.page(services.db, limit, cursor, wanted)


@router.get("/{sweep_id}")
async def get_sweep(
    sweep: Stored,
    services: Shared,
    wait: Annotated[float, Query(ge=0, le=3600, description="Seconds to wait for its end")] = 0,
) -> Sweep:
    return await services.watcher.wait(sweep, wait) if wait and not sweep.ended else sweep


async def _followed(sweep: Stored, last_event_id: Annotated[str | None, Header()] = None) -> Sweep:
    """A browser connects again whenever a stream ends, until it is answered with 204."""
    if sweep.ended and last_event_id == _event_id(sweep):
        raise HTTPException(204)
    return sweep


def _event_id(sweep: Sweep) -> str:
    return f"{sweep.revision}-{sweep.state}"


@router.get(
    "/{sweep_id}/events",
    response_class=EventSourceResponse,
    responses={204: {"description": "`Last-Event-ID` is that of the ended sweep's last event"}},
)
async def events(
    sweep: Annotated[Sweep, Depends(_followed)], request: Request, services: Shared
) -> AsyncIterator[ServerSentEvent]:
    """The sweep as a server-sent event, now and after each change. The last has `finished_at`."""
    async for latest in services.watcher.follow(sweep, lambda: is_still_allowed(services, request)):
        yield ServerSentEvent(data=latest, id=_event_id(latest))


@router.post("/{sweep_id}/cancel")
def cancel(sweep: Controlled, services: Shared) -> Sweep:
    """Cancel the unfinished runs. Running ones stop at their next step, and results stay."""
    control.cancel(services.db, sweep.id)
    log.info("sweep cancelled", sweep_id=sweep.id)
    return sweeps.get(services.db, sweep.id)


@router.post("/{sweep_id}/retry")
def retry(sweep: Controlled, services: Shared) -> Sweep:
    """Queue the failed and cancelled runs again."""
    if sweep.imported:
        raise Conflict("An imported sweep is never run", fix="Submit its spec as a new sweep")
    control.retry(services.db, sweep.id)
    log.info("sweep retried", sweep_id=sweep.id)
    services.on_work(sweep.id)
    return sweeps.get(services.db, sweep.id)


@router.delete("/{sweep_id}", status_code=204)
def delete(sweep: Controlled, services: Shared) -> None:
    """Delete the sweep and its results. Sweeps that reused them keep their own copies."""
    control.delete(services.db, sweep.id)
    log.info("sweep deleted", sweep_id=sweep.id)
