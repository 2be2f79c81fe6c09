"""Checks a spec and expands it into a grid. Sizes are checked before anything is expanded."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from optsweep_core.domain.catalog import BUILT_IN
from optsweep_core.domain.errors import Invalid, nearest, shown
from optsweep_core.domain.factors import (
    CONTROLS,
    FACTORS,
    NETWORK_FACTORS,
    PROBLEM_FACTORS,
    STEP_FACTORS,
    SYNTHETIC_FACTORS,
    Controls,
)
from optsweep_core.domain.fields import Rule, squeezed
from optsweep_core.domain.grid import Grid, Method, count_problems
from optsweep_core.domain.levels import Levels, parse_levels
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.optimizers import OptimizerInfo
from optsweep_core.domain.pairings import check_pairings

REQUIRED_WITHOUT_DATASET = ("n_samples", "n_features", "condition_number")
# Words from other tools that no spelling distance would lead to ours.
SYNONYMS = {
    "learningrate": "lr",
    "learningrates": "lr",
    "stepsize": "lr",
    "epochs": "steps",
    "iterations": "steps",
    "kappa": "condition_number",
    "tol": "tolerance",
}
ABSENT = Levels((None,))


@dataclass(frozen=True)
class Spec:
    controls: Controls
    grid: Grid
    document: dict[str, Any]
    """The keys that were given, with clean values. It parses to the same sweep."""


@dataclass(frozen=True)
class _Entry:
    """One item of `optimizer`: the levels that it gave, and those with defaults filled in."""

    info: OptimizerInfo
    given: dict[str, Levels]
    levels: dict[str, Levels]

    def methods(self) -> Iterator[Method]:
        names = list(self.info.options)
        steps = [self.levels[name].values() for name in STEP_FACTORS]
        for values in itertools.product(*(self.levels[name].values() for name in names)):
            options = dict(zip(names, values, strict=True))
            label = self.info.label(options)
            for step in itertools.product(*steps):
                yield Method._make((label, *step, self.info.name, options))

    def document(self) -> Any:
        given = {name: levels.document() for name, levels in self.given.items()}
        return {"name": self.info.name, **given} if given else self.info.name


def parse_spec(
    document: Mapping[str, Any],
    limits: Limits | None = None,
    plugins: Iterable[OptimizerInfo] = (),
) -> Spec:
    limits = limits or Limits()
    rules = _limited_rules(limits)
    _refuse_unknown(document, [*FACTORS, *CONTROLS], "a spec")
    controls = Controls.model_validate(
        {
            name: rule.parse(document[name], name) if name in document else rule.default
            for name, rule in CONTROLS.items()
        }
    )
    given = {
        name: parse_levels(value, rules[name], name)
        for name, value in document.items()
        if name in FACTORS and name != "optimizer"
    }
    levels = _with_defaults(given)
    catalog = {info.name: info for info in plugins} | BUILT_IN
    entries = [_entry(item, catalog, rules, levels) for item in _optimizer_items(document)]
    _check_size(levels, entries, limits)

    methods = {method[:-1]: method for entry in entries for method in entry.methods()}
    grid = Grid(
        levels={name: levels[name].values() for name in PROBLEM_FACTORS},
        methods=tuple(methods.values()),
        optimizers={entry.info.name: entry.info for entry in entries},
    )
    check_pairings(grid)
    clean = {name: value.document() for name, value in given.items()} | controls.model_dump()
    clean["optimizer"] = [entry.document() for entry in entries]
    return Spec(controls, grid, {name: clean[name] for name in document})


def _limited_rules(limits: Limits) -> dict[str, Rule]:
    caps = {
        "n_samples": limits.max_samples,
        "n_features": limits.max_features,
        "steps": limits.max_steps,
    }
    return FACTORS | {name: FACTORS[name].model_copy(update={"le": caps[name]}) for name in caps}


def _refuse_unknown(keys: Iterable[Any], known: list[str], holder: str, prefix: str = "") -> None:
    for key in keys:
        if key not in known:
            fix = nearest(SYNONYMS.get(squeezed(str(key)), key), known)
            raise Invalid(f"{holder} has no such key", field=f"{prefix}{str(key)[:60]}", fix=fix)


def _with_defaults(given: dict[str, Levels]) -> dict[str, Levels]:
    levels = {name: Levels((rule.default,)) for name, rule in FACTORS.items()} | given
    if "dataset" in given:
        for name in SYNTHETIC_FACTORS:
            if name in given:
                fix = f"Remove {name}, or remove dataset"
                raise Invalid("it shapes synthetic data, not a data set", field=name, fix=fix)
            levels[name] = ABSENT
    else:
        for name in REQUIRED_WITHOUT_DATASET:
            if name not in given:
                raise Invalid("it is missing", field=name, fix="Give it, or name a dataset")
    if "mlp" not in levels["model"].values():
        for name in NETWORK_FACTORS:
            if name in given:
                raise Invalid("only a network has it", field=name, fix="Add `model: mlp`")
    return levels


def _optimizer_items(document: Mapping[str, Any]) -> list[Any]:
    given = document.get("optimizer", [])
    items = given if isinstance(given, list) else [given]
    if not items:
        raise Invalid("none is given", field="optimizer", fix="Name one or more, such as adam")
    return items


def _entry(
    item: object,
    catalog: Mapping[str, OptimizerInfo],
    rules: Mapping[str, Rule],
    shared: Mapping[str, Levels],
) -> _Entry:
    keys = dict(item) if isinstance(item, dict) else {"name": item}
    info = _find_optimizer(keys.pop("name", None), catalog)
    known = {**info.options, **{name: rules[name] for name in STEP_FACTORS}}
    _refuse_unknown(keys, list(known), info.name, "optimizer.")
    given = {key: parse_levels(keys[key], known[key], f"optimizer.{key}") for key in keys}
    defaults = {name: Levels((rule.default,)) for name, rule in info.options.items()}
    return _Entry(info, given, defaults | {name: shared[name] for name in STEP_FACTORS} | given)


def _find_optimizer(name: object, catalog: Mapping[str, OptimizerInfo]) -> OptimizerInfo:
    if not isinstance(name, str):
        fix = "Write a name, such as adam, or {name: adam, beta1: 0.8}"
        raise Invalid("an entry has no name", field="optimizer", fix=fix)
    if name in catalog:
        return catalog[name]
    for info in catalog.values():
        if squeezed(info.name) == squeezed(name):
            return info
    raise Invalid(f"{shown(name)} is not known", field="optimizer", fix=nearest(name, catalog))


def _check_size(levels: Mapping[str, Levels], entries: list[_Entry], limits: Limits) -> None:
    sizes = {name: value.size for name, value in levels.items()}
    methods = sum(math.prod(value.size for value in entry.levels.values()) for entry in entries)
    total = count_problems(sizes, levels["model"].values()) * methods
    if total > limits.max_runs:
        for entry in entries:
            sizes |= {f"optimizer.{name}": value.size for name, value in entry.given.items()}
        count = f"{total:,}" if total < 10**18 else "over 1e18"
        raise Invalid(
            f"the sweep would have {count} runs, and the limit is {limits.max_runs:,}",
            field=max(sizes, key=lambda name: sizes[name]),
            fix="Give it fewer values, or split the sweep",
        )
