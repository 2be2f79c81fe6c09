"""The JSON Schema of a spec, for users' editors and for the OpenAPI document."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from optsweep_core.domain.components import ComponentInfo
from optsweep_core.domain.options import option_rules
from optsweep_core.domain.specs.factors import CONTROLS, FACTORS, STEP_FACTORS
from optsweep_core.domain.values import Rule
from optsweep_core.metrics import METRICS
from optsweep_core.search import SEARCHES

JSON_TYPES: dict[str, Any] = {
    "float": "number",
    "int": "integer",
    "bool": "boolean",
    "any": ["number", "boolean", "string"],
}
BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
RANGE = {
    "type": "object",
    "additionalProperties": False,
    "required": ["min", "max"],
    "properties": {
        "min": {"type": "number"},
        "max": {"type": "number"},
        "count": {
            "type": "integer",
            "minimum": 1,
            "description": "Not for whole numbers, or tuning",
        },
        "scale": {"enum": ["linear", "log"]},
    },
}


def spec_schema(
    optimizers: Iterable[ComponentInfo], models: Iterable[ComponentInfo], home: str = "#/$defs/"
) -> dict[str, Any]:
    """It refers to `Range`, which the caller must put at `home`."""
    levels = partial(_levels, span={"$ref": f"{home}Range"})
    keys = {key: _described(_value(rule), rule) for key, rule in CONTROLS.items()}
    keys |= {key: levels(rule) for key, rule in FACTORS.items()}
    own = {key: keys[key] for key in STEP_FACTORS}
    keys["optimizer"] = _entries("optimizer", list(optimizers), own, levels)
    keys["model"] = _entries("model", list(models), {}, levels)
    keys["record"] = _described(_one_or_more({"enum": list(METRICS)}), CONTROLS["record"])
    keys["search"] = {"anyOf": [{"enum": list(SEARCHES)}, *map(_search, SEARCHES)]}
    file = {
        "type": "object",
        "required": ["file"],
        "description": "A local file, with its upload's options",
    }
    keys["dataset"] = _described(_one_or_more({"type": "string"}, file), FACTORS["dataset"])
    return {
        "type": "object",
        "additionalProperties": False,
        "required": ["optimizer"],
        "properties": keys,
    }


def _entries(
    factor: str, infos: list[ComponentInfo], own: dict[str, Any], levels: Callable[[Rule], Any]
) -> dict[str, Any]:
    """Any name is allowed, since a plug-in's may be unknown here."""
    name = {"anyOf": [{"enum": [info.name for info in infos]}, {"type": "string"}]}
    options = [
        {
            "if": {"properties": {"name": {"const": info.name}}, "required": ["name"]},
            "then": {
                "properties": {key: levels(rule) for key, rule in info.options.items()},
                "propertyNames": {"enum": list(dict.fromkeys(["name", *own, *info.options]))},
            },
        }
        for info in infos
        if info.options
    ]
    entry = {"type": "object", "required": ["name"], "properties": {"name": name} | own}
    return _described(
        _one_or_more(name, entry | ({"allOf": options} if options else {})), FACTORS[factor]
    )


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


def _levels(rule: Rule, span: dict[str, str]) -> dict[str, Any]:
    ranges = [span] if rule.type in ("int", "float", "any") else []
    return _described(_one_or_more(_value(rule), *ranges), rule)


def _described(schema: dict[str, Any], rule: Rule) -> dict[str, Any]:
    default = "" if rule.default is None else f". Default: {rule.default}"
    return schema | {"description": rule.description + default}


def _search(kind: str) -> dict[str, Any]:
    rules = option_rules(SEARCHES[kind])
    keys = {key: _described(_value(rule), rule) for key, rule in rules.items()}
    return {"type": "object", "required": ["kind"], "properties": {"kind": {"const": kind}} | keys}
