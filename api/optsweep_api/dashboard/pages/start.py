"""Starting a sweep. A spec runs only once its plan has been shown."""

import hashlib
import secrets
from typing import Annotated, Literal

from anyio import to_thread
from fastapi import APIRouter, Form, Query, Request, Response

from optsweep_api import submission
from optsweep_api.dashboard.pages.sweeps import spec_text
from optsweep_api.dashboard.rendering import page, redirect
from optsweep_api.dependencies import Caller, Shared
from optsweep_api.problems import describe
from optsweep_api.routes.service import models, optimizers
from optsweep_api.services import Services
from optsweep_core.domain.errors import UserError
from optsweep_core.domain.presets import preset_names, preset_text
from optsweep_core.domain.specs.factors import CONTROLS, FACTORS
from optsweep_core.domain.values import LARGEST_WHOLE
from optsweep_core.storage import datasets, sweeps

router = APIRouter()

FIRST_PRESET = "paper"
FIRST_CLASSIFIER = {"model": "logistic", "l2": 0.001}
ON_A_DATASET = {"standardize": [False, True], "optimizer": ["sgd", "momentum", "adam", "lbfgs"]}


@router.get("/new")
async def new(
    request: Request,
    services: Shared,
    preset: str = FIRST_PRESET,
    sweep: Annotated[int | None, Query(ge=1, le=LARGEST_WHOLE)] = None,
    dataset: str | None = None,
) -> Response:
    if sweep:
        original = await to_thread.run_sync(sweeps.get, services.db, sweep)
        text, preset = spec_text(original.spec), ""
    elif dataset:
        found = await to_thread.run_sync(datasets.get, services.db, dataset)
        model = FIRST_CLASSIFIER if found.looks_like_classes else {}
        document = {"name": found.name, "dataset": found.name, **model, **ON_A_DATASET}
        text, preset = spec_text(document), ""
    else:
        text = preset_text(preset)
    return await _editor(request, services, text, secrets.token_hex(16), preset=preset)


@router.post("/new")
async def plan_or_start(
    request: Request,
    services: Shared,
    user: Caller,
    nonce: Annotated[str, Form(pattern="^[0-9a-f]{32}$")],
    spec: Annotated[str, Form()] = "",
    planned: Annotated[str, Form()] = "",
    action: Annotated[Literal["plan", "start"], Form()] = "plan",
) -> Response:
    text = spec.replace("\r\n", "\n")
    if action == "plan" or planned != _digest(text):
        return await _editor(request, services, text, nonce, changed=action == "start")
    try:
        # The same form with the same text is the same sweep, however often it is sent.
        sweep = await submission.submit(
            request, services, user, text.encode(), f"page-{nonce}-{planned}"
        )
    except UserError as error:
        return await _editor(request, services, text, nonce, refusal=error)
    return redirect(f"/sweeps/{sweep.id}")


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


async def _editor(
    request: Request,
    services: Services,
    text: str,
    nonce: str,
    *,
    preset: str = "",
    changed: bool = False,
    refusal: UserError | None = None,
) -> Response:
    # A spec that is still being typed is often wrong, so only a refused start has an error status.
    plan, status = None, refusal.status if refusal else 200
    try:
        plan = None if refusal else await submission.plan(request, services, text.encode())
    except UserError as error:
        refusal = error
    return page(
        request,
        "new",
        status,
        text=text,
        nonce=nonce,
        planned=_digest(text),
        plan=plan,
        problem=refusal and describe(refusal),
        changed=changed,
        preset=preset,
        presets=preset_names(),
        keys=FACTORS | CONTROLS,
        optimizers=await to_thread.run_sync(optimizers, services),
        models=await to_thread.run_sync(models, services),
    )
