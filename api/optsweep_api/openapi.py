"""The parts of the OpenAPI document that follow from the factors, and not from a signature."""

from collections.abc import Iterable
from typing import Any

from fastapi import FastAPI

from optsweep_api.problems import MEDIA_TYPE
from optsweep_core.domain.options import option_rules
from optsweep_core.domain.presets import preset_text
from optsweep_core.domain.runs.filters import FILTER_RULES
from optsweep_core.domain.service.replies import ProblemDocument
from optsweep_core.domain.specs.factors import CONTROLS, FACTORS, STEP_FACTORS
from optsweep_core.domain.values import Rule
from optsweep_core.metrics import METRICS
from optsweep_core.models import MODELS
from optsweep_core.optimizers import OPTIMIZERS
from optsweep_core.search import SEARCHES

JSON_TYPES = {"float": "number", "int": "integer", "bool": "boolean"}
BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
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
    return {"$ref": f"#/components/schemas/{name}"}


def _value(rule: Rule) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": JSON_TYPES.get(rule.type, "string")}
    schema |= {
        key: getattr(rule, end) for end, key in BOUNDS.items() if getattr(rule, end) is not None
    }
    if rule.choices:
        schema["enum"] = list(rule.choices)
    return {"anyOf": [schema, {"enum": [rule.null_word, None]}]} if rule.auto else schema


def _one_or_more(*forms: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [*forms, {"type": "array", "minItems": 1, "items": {"anyOf": list(forms)}}]}


def _levels(rule: Rule) -> dict[str, Any]:
    ranges = [_ref("Range")] if rule.type in ("int", "float") else []
    return _described(_one_or_more(_value(rule), *ranges), rule)


def _described(schema: dict[str, Any], rule: Rule) -> dict[str, Any]:
    default = "" if rule.default is None else f". Default: {rule.default}"
    return schema | {"description": rule.description + default}


def _entries(factor: str, names: Iterable[str], own_factors: Iterable[str] = ()) -> dict[str, Any]:
    name = {"type": "string", "examples": list(names)}
    entry = {
        "type": "object",
        "description": f"Its options, listed at /v1/{factor}s, are factors for it alone",
        "required": ["name"],
        "properties": {"name": name} | {key: _levels(FACTORS[key]) for key in own_factors},
    }
    return _described(_one_or_more(name, entry), FACTORS[factor])


def _search(kind: str) -> dict[str, Any]:
    rules = option_rules(SEARCHES[kind])
    keys = {key: _described(_value(rule), rule) for key, rule in rules.items()}
    return {"type": "object", "required": ["kind"], "properties": {"kind": {"const": kind}} | keys}


def _schemas() -> dict[str, Any]:
    keys = {key: _described(_value(rule), rule) for key, rule in CONTROLS.items()}
    keys |= {key: _levels(rule) for key, rule in FACTORS.items()}
    keys["optimizer"] = _entries("optimizer", OPTIMIZERS, STEP_FACTORS)
    keys["model"] = _entries("model", MODELS)
    keys["record"] = _described(_one_or_more({"enum": list(METRICS)}), CONTROLS["record"])
    keys["search"] = {"anyOf": [{"enum": list(SEARCHES)}, *map(_search, SEARCHES)]}
    closed = {"type": "object", "additionalProperties": False}
    span = {
        "min": {"type": "number"},
        "max": {"type": "number"},
        "count": {
            "type": "integer",
            "minimum": 1,
            "description": "Not for whole numbers, or tuning",
        },
        "scale": {"enum": ["linear", "log"]},
    }
    return {
        "Problem": ProblemDocument.model_json_schema(),
        "Range": closed | {"required": ["min", "max"], "properties": span},
        "Spec": closed | {"required": ["optimizer"], "properties": keys},
    }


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
    return {
        "parameters": [
            {"name": name, "in": "query", "description": text, "schema": {"type": "string"}}
            for name, text in (others | filters).items()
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
        for operations in schema["paths"].values():
            for operation in operations.values():
                operation["responses"].pop("422", None)
                operation["responses"]["4XX"] = {"description": "Refused", "content": content}
                operation["responses"]["503"] = {"description": "Try again", "content": content}
        return schema

    app.openapi = document  # type: ignore[method-assign]
