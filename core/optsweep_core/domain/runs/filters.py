"""Which runs of a sweep a request is about."""

import re
from collections.abc import Iterable, Sequence
from typing import cast

from optsweep_core.domain.errors import Invalid, nearest
from optsweep_core.domain.runs.records import Outcome, RunState, StopReason
from optsweep_core.domain.specs.factors import COMPONENT_FACTORS, FACTORS
from optsweep_core.domain.specs.grid import Phase
from optsweep_core.domain.values import Rule, Scalar

Filters = dict[str, list[Scalar]]
"""A run passes if, for each name, it has one of the values."""

OPTION_RULE = Rule(type="any", auto=True)
# Null stands for `auto` in a filter on any factor.
FILTER_RULES = {name: rule.model_copy(update={"auto": True}) for name, rule in FACTORS.items()} | {
    "state": Rule(type="word", choices=tuple(RunState), description="The run's state"),
    "outcome": Rule(type="word", choices=tuple(Outcome), description="How a done run ended"),
    "diverged": Rule(
        type="bool", description="Whether a done run diverged, by the `rule` in force"
    ),
    "disputed": Rule(type="bool", description="Whether the two rules disagree on a done run"),
    "predicted_stable": Rule(type="bool", description="What theory expected, if anything"),
    "stop_reason": Rule(type="word", choices=tuple(StopReason), description="Why it stopped"),
    "phase": Rule(
        type="word", choices=tuple(Phase), description="A search's trials, or final runs"
    ),
    "reused": Rule(type="bool", description="Whether its result came from another run"),
    "hardware": Rule(type="text", description="The label of the worker that ran it"),
}
MOST_VALUES, MOST_SWEEPS, MOST_OVERLAID = 1000, 50, 24
# A comma inside brackets is part of an optimizer's or a model's label.
SEPARATOR = re.compile(r",(?![^()]{0,1000}\))")


def is_option(name: str) -> bool:
    """Whether the name is one such as `optimizer.momentum` or `model.width`."""
    factor, dot, _ = name.partition(".")
    return bool(dot) and factor in COMPONENT_FACTORS


def sweep_ids(text: str) -> list[int]:
    """Read `1,2`."""
    return _ids(text, "sweep", MOST_SWEEPS, "a summary")


def run_ids(text: str) -> list[int]:
    return _ids(text, "run", MOST_OVERLAID, "an overlay")


def _ids(text: str, field: str, most: int, taker: str) -> list[int]:
    parts = re.split(r"[,\s]+", text.strip(", "))
    ids = dict.fromkeys(Rule(type="int", ge=1).parse(part, field) for part in parts)
    if len(ids) > most:
        raise Invalid(f"{taker} takes {most} {field}s", field=field, fix="Give fewer")
    return cast("list[int]", list(ids))


def parse_filters(query: Iterable[tuple[str, str]], others: Sequence[str] = ()) -> Filters:
    """Read `lr=0.1,0.01&optimizer=adam`. `others` are the parameters that are not filters."""
    filters: Filters = {}
    for name, text in query:
        if name in others:
            continue
        rule = OPTION_RULE if is_option(name) else FILTER_RULES.get(name)
        if rule is None:
            fix = nearest(name, [*FILTER_RULES, *others])
            raise Invalid("there is no such filter or parameter", field=name[:60], fix=fix)
        values = filters.setdefault(name, [])
        if name in COMPONENT_FACTORS:
            # A label may be longer than other text, and is checked against the sweep's own.
            values += [part.strip() for part in SEPARATOR.split(text)]
        else:
            parts = [text] if rule.type == "text" else text.split(",")
            values += [rule.parse(part, name) for part in parts]
        if len(values) > MOST_VALUES:
            raise Invalid(f"over {MOST_VALUES} values", field=name[:60], fix="Give fewer")
    return filters
