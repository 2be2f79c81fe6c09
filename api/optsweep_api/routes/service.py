"""What this server offers, and how it is doing."""

from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from optsweep_api.dependencies import Shared
from optsweep_api.spec_schema import RANGE, spec_schema
from optsweep_core.domain.components import ModelInfo, OptimizerInfo
from optsweep_core.domain.errors import Unavailable
from optsweep_core.domain.presets import preset_names, preset_text
from optsweep_core.domain.service.replies import Worker
from optsweep_core.domain.specs.documents import load_document
from optsweep_core.models import MODELS
from optsweep_core.optimizers import OPTIMIZERS
from optsweep_core.storage import upkeep, workers
from optsweep_core.storage.faults import OUTAGE, explained

router = APIRouter(tags=["service"])
VERSION = version("optsweep")


@router.get("/v1/optimizers")
def optimizers(services: Shared) -> list[OptimizerInfo]:
    """The built-in optimizers, and the plug-ins that workers have published."""
    built_in = [kind.info for kind in OPTIMIZERS.values()]
    published = workers.plugins(services.db, services.pool)
    return built_in + [info for info in published if isinstance(info, OptimizerInfo)]


@router.get("/v1/models")
def models(services: Shared) -> list[ModelInfo]:
    """The built-in models, and the plug-ins that workers have published."""
    known = {name: kind.describe() for name, kind in MODELS.items()}
    published = workers.plugins(services.db, services.pool)
    return list(
        (known | {one.name: one for one in published if isinstance(one, ModelInfo)}).values()
    )


@router.get("/v1/spec.schema.json")
def schema(services: Shared) -> dict[str, Any]:
    """The JSON Schema of a spec, with this server's plug-ins, for an editor to complete it by."""
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "An optsweep spec"}
    return head | spec_schema(optimizers(services), models(services)) | {"$defs": {"Range": RANGE}}


@router.get("/v1/workers")
def list_workers(services: Shared) -> list[Worker]:
    """Every slot that is alive, then those seen in the last day."""
    return workers.list_workers(services.db)


@router.get("/v1/presets")
def presets() -> list[str]:
    return preset_names()


@router.get("/v1/presets/{name}")
def preset(name: Annotated[str, Path(examples=["paper"])], services: Shared) -> dict[str, Any]:
    """A spec, ready to post to /v1/sweeps."""
    return load_document(preset_text(name).encode(), services.settings)


@router.get("/health")
def health(services: Shared) -> dict[str, str]:
    """503, with the cause, unless the database could store a result. It needs no token."""
    try:
        upkeep.require_health(services.db)
    except OUTAGE as error:
        refusal = explained(error)
        raise Unavailable(refusal.cause, fix=refusal.fix) from None
    return {"status": "ok", "version": VERSION}


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    return Response(generate_latest(request.app.state.registry), media_type=CONTENT_TYPE_LATEST)
