"""Names and describes a user's optimizer, from its class alone."""

import inspect
import re
from typing import Any

from optsweep_core.domain.components import OptimizerInfo
from optsweep_core.domain.options import rule_for
from optsweep_core.domain.specs.factors import RECIPE_FACTORS, STEP_FACTORS
from optsweep_core.domain.values import Rule
from optsweep_core.optimizers.torch_adapter import member_names
from optsweep_core.plugins.conventions import BASE_OPTION, BASES, ROWS, UPDATES, Conventions

RULE_TYPES: dict[type, Any] = {bool: "bool", int: "any", float: "float", str: "word"}
# A word begins at a capital after a small letter, and at the last capital of an abbreviation.
BETWEEN_WORDS = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z])")
ADAMS_LETTER = re.compile(r"(?<=Adam)([A-Z])(?=[A-Z][a-z]|$)")


def snake_case(name: str) -> str:
    """`AdamWScheduleFree` is `adamw_schedule_free`."""
    return BETWEEN_WORDS.sub("_", ADAMS_LETTER.sub(lambda m: m[1].lower(), name)).lower()


def describe_optimizer(name: str, kind: Any, wants: Conventions) -> OptimizerInfo:
    options: dict[str, Rule | None] = {}
    required = [key for key, value in wants.defaults.items() if value is inspect.Parameter.empty]
    if wants.base:
        options[BASE_OPTION] = Rule(
            type="word",
            description="What it wraps, at torch's defaults",
            choices=tuple(BASES),
            auto=True,
        )
        required += [] if wants.has_default_base else [BASE_OPTION]
    for argument, default in wants.defaults.items():
        if isinstance(default, tuple):
            rules = [rule_for(member, RULE_TYPES) for member in default]
            if all(rules):
                options |= dict(zip(member_names(argument, len(rules)), rules, strict=True))
        elif argument != "name" and (argument not in STEP_FACTORS or argument in RECIPE_FACTORS):
            options[argument] = rule_for(default, RULE_TYPES)
    return OptimizerInfo(
        name=name,
        family="plug-in",
        description=(kind.__doc__ or "").strip().partition("\n")[0][:200],
        memory="see state_bytes",
        cost_per_step="1 pass, and 1 for each further evaluation or Hessian-vector product",
        options={option: rule for option, rule in options.items() if rule},
        plugin=True,
        default_lr=wants.default_rate,
        takes_rate=bool(wants.rate or wants.base),
        required=tuple(key for key in required if options.get(key) and key not in UPDATES + ROWS),
        needs_hidden_matrices=wants.wants_muon_groups or wants.takes_only_matrices,
        averages=callable(getattr(kind, "eval", None)),
    )
