"""The parts of the OpenAPI document that follow from the factors, and not from a signature."""

from typing import Any

from fastapi import FastAPI

from optsweep_api.problems import MEDIA_TYPE
from optsweep_api.spec_schema import RANGE, spec_schema
from optsweep_core.domain.presets import preset_text
from optsweep_core.domain.runs.filters import FILTER_RULES
from optsweep_core.domain.service.replies import ProblemDocument
from optsweep_core.models import MODELS
from optsweep_core.optimizers import OPTIMIZERS

SCHEMAS = "#/components/schemas/"
REFUSALS = {
    400: "The request is malformed",
    401: "A token is missing, unknown or revoked",
    403: "This caller may not do that",
    404: "There is no such thing",
    409: "Its present state does not allow it",
    413: "It is over a limit",
    422: "Something in it is not valid",
    503: "The database cannot serve now",
    507: "The database's disk is full",
}
SMALL_SPEC = {
    "name": "first sweep",
    "n_samples": 1000,
    "n_features": 10,
    "condition_number": [10, 1000],
    "optimizer": ["sgd", {"name": "momentum", "momentum": [0.5, 0.9]}],
    "lr": {"min": 1e-4, "max": 0.1, "count": 4, "scale": "log"},
    "seed": {"min": 0, "max": 2},
}


def _ref(name: str) -> dict[str, str]:
    return {"$ref": f"{SCHEMAS}{name}"}


def _schemas() -> dict[str, Any]:
    infos = (
        (kind.info for kind in OPTIMIZERS.values()),
        (kind.describe() for kind in MODELS.values()),
    )
    spec = spec_schema(*infos, SCHEMAS)
    return {"Problem": ProblemDocument.model_json_schema(), "Range": RANGE, "Spec": spec}


SPEC_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {"schema": _ref("Spec"), "example": SMALL_SPEC},
            "application/yaml": {"schema": {"type": "string"}, "example": preset_text("paper")},
        },
    }
}


def query_parameters(**others: str) -> dict[str, Any]:
    """These parameters, by name and description, and then every filter."""
    filters = {name: f"Filter. {rule.description}" for name, rule in FILTER_RULES.items()}
    return described_parameters(others | filters)


def described_parameters(descriptions: dict[str, str]) -> dict[str, Any]:
    return {
        "parameters": [
            {"name": name, "in": "query", "description": text, "schema": {"type": "string"}}
            for name, text in descriptions.items()
        ]
    }


def complete_document(app: FastAPI) -> None:
    """Add the spec's schema, the token, and problem documents in place of FastAPI's own errors."""
    generate = app.openapi

    def document() -> dict[str, Any]:
        if app.openapi_schema:
            return app.openapi_schema
        schema = generate()
        components = schema["components"]
        components["schemas"] |= _schemas()
        for unused in ("HTTPValidationError", "ValidationError"):
            components["schemas"].pop(unused, None)
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}, {}]
        content = {MEDIA_TYPE: {"schema": _ref("Problem")}}
        refusals = {
            str(code): {"description": text, "content": content} for code, text in REFUSALS.items()
        }
        for path, operations in schema["paths"].items():
            for method, operation in operations.items():
                operation["responses"] |= refusals
                # An example must never aim a delete, a cancel or a retry at something real.
                for parameter in (
                    operation.get("parameters", ()) if method != "get" and "{" in path else ()
                ):
                    parameter["schema"].pop("examples", None)
        return schema

    app.openapi = document  # type: ignore[method-assign]
