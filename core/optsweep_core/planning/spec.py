"""Checks a spec and expands it into a grid. Sizes are checked before anything is expanded."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from optsweep_core.domain.components import ComponentInfo, ModelInfo, OptimizerInfo
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.options import option_rules
from optsweep_core.domain.specs.factors import (
    COMPONENT_FACTORS,
    CONTROLS,
    FACTORS,
    NETWORK_FACTORS,
    SHARED_FACTORS,
    STEP_FACTORS,
    SYNTHETIC_FACTORS,
    Controls,
)
from optsweep_core.domain.specs.grid import Grid, ModelChoice
from optsweep_core.domain.specs.levels import Levels, parse_levels
from optsweep_core.domain.values import Rule, squeezed
from optsweep_core.metrics import METRICS
from optsweep_core.models import MODELS
from optsweep_core.optimizers import OPTIMIZERS
from optsweep_core.planning.entries import (
    Entry,
    known_name,
    named_entries,
    parse_entry,
    points,
    refuse_unknown,
)
from optsweep_core.planning.methods import check_ema_decay, methods_of, with_one_budget, with_rate
from optsweep_core.planning.pairings import check_pairings, check_records
from optsweep_core.planning.spaces import corners, spaces_of
from optsweep_core.search import SEARCHES
from optsweep_core.search.base import Search
from optsweep_core.search.grid import GridSearch

REQUIRED_WITHOUT_DATASET = ("n_samples", "n_features", "condition_number")
ABSENT = Levels((None,))


class TooManyRuns(Invalid):
    """It is raised before the runs are listed."""


@dataclass(frozen=True)
class Spec:
    controls: Controls
    grid: Grid
    search: Search
    document: dict[str, Any]
    """The keys that were given, with clean values. It parses to the same sweep."""
    limits: Limits = field(compare=False)

    @property
    def plugins(self) -> list[ComponentInfo]:
        infos = *self.grid.optimizers.values(), *self.grid.model_infos.values()
        return [info for info in infos if info.plugin]

    def means(self, document: Mapping[str, Any]) -> bool:
        """Whether that document gives these same runs, however it is spelled."""
        try:
            other = parse_spec(document, self.limits, self.plugins)
        except Invalid:
            return False
        return (other.controls, other.grid, other.search) == (self.controls, self.grid, self.search)


def parse_spec(
    document: Mapping[str, Any],
    limits: Limits | None = None,
    plugins: Iterable[ComponentInfo] = (),
) -> Spec:
    limits, plugins = limits or Limits(), [info for info in plugins if info.plugin]
    rules = _limited_rules(limits)
    _refuse_loose_options(document, plugins)
    refuse_unknown(document, [*FACTORS, *CONTROLS, "search"], "a spec")
    controls, search = controls_of(document), search_of(document)
    given = {
        name: parse_levels(value, rules[name], name, search.takes_spaces and name in STEP_FACTORS)
        for name, value in document.items()
        if name in FACTORS and name not in COMPONENT_FACTORS
    }
    levels = {name: Levels((rule.default,)) for name, rule in FACTORS.items()} | given
    network = {name: (rules[name], levels[name]) for name in NETWORK_FACTORS}
    models = _model_entries(document, network, plugins)
    _settle_data(levels, given, [entry.info for entry in models])
    steps = {name: (rules[name], levels[name]) for name in STEP_FACTORS}
    optimizers = _optimizer_entries(document, steps, plugins, search)
    check_ema_decay(optimizers, document)
    expanded: dict[str, list[Entry[Any]]] = (
        {"model": models} if search.takes_spaces else {"model": models, "optimizer": optimizers}
    )
    _check_size(levels, expanded, limits)
    spaces = spaces_of(optimizers) if search.takes_spaces else []
    methods = [one for space in spaces for one in corners(space)] or methods_of(optimizers)

    grid = Grid(
        levels={name: levels[name].values() for name in SHARED_FACTORS},
        models=tuple(_model_choices(models)),
        methods=tuple(methods),
        spaces=tuple(spaces),
        optimizers={entry.info.name: entry.info for entry in optimizers},
        model_infos={entry.info.name: entry.info for entry in models},
    )
    search.check(grid, controls)
    if (most := search.most_runs(grid)) > limits.max_runs:
        raise _too_many(most, "search", limits)
    check_pairings(grid)
    check_records(grid, controls, limits)

    clean = {name: value.document() for name, value in given.items()}
    clean |= controls.model_dump(mode="json") | {"search": search.document()}
    clean["optimizer"] = [entry.document() for entry in optimizers]
    clean["model"] = [entry.document() for entry in models] if models[1:] else models[0].document()
    return Spec(controls, grid, search, {name: clean[name] for name in document}, limits)


def _refuse_loose_options(document: Mapping[str, Any], plugins: list[ComponentInfo]) -> None:
    """An option of an optimizer or a model has no meaning at the top level."""
    for key in document:
        if key in (*FACTORS, *CONTROLS, "search"):
            continue
        infos = [
            *(kind.info for kind in OPTIMIZERS.values()),
            *(kind.describe() for kind in MODELS.values()),
            *plugins,
        ]
        named = squeezed(str([document.get(factor) for factor in COMPONENT_FACTORS]))
        owners = [info for info in infos if key in info.options]
        if owner := min(
            owners, key=lambda info: squeezed(f"'{info.name}'") not in named, default=None
        ):
            factor = "model" if isinstance(owner, ModelInfo) else "optimizer"
            entry = f"{{name: {owner.name}, {key}: {str(document[key])[:40]}}}"
            fix = f"Move it there, as in `{factor}: {entry}`"
            raise Invalid(f"it belongs in the {factor}'s entry", field=key, fix=fix)


def _limited_rules(limits: Limits) -> dict[str, Rule]:
    caps = {
        "n_samples": limits.max_samples,
        "n_features": limits.max_features,
        "steps": limits.max_steps,
        "passes": limits.max_steps,
    }
    return FACTORS | {name: FACTORS[name].model_copy(update={"le": caps[name]}) for name in caps}


def controls_of(document: Mapping[str, Any]) -> Controls:
    values: dict[str, Any] = {
        name: rule.parse(document[name], name) if name in document else rule.default
        for name, rule in CONTROLS.items()
        if name != "record"
    }
    listed = document.get("record", [])
    names = listed if isinstance(listed, list) else [listed]
    values["record"] = sorted({known_name(name, METRICS, "record") for name in names})
    if (every := values["record_every"] or 1) > 1 and every != int(every):
        fix = "Give a whole number of steps, or a share of an epoch such as 0.25"
        raise Invalid(f"{every:g} is not allowed", field="record_every", fix=fix)
    return Controls.model_validate(values)


def search_of(document: Mapping[str, Any]) -> Search:
    given = document.get("search", GridSearch.name)
    keys = dict(given) if isinstance(given, dict) else {"kind": given}
    kind = SEARCHES[known_name(keys.pop("kind", None), SEARCHES, "search.kind")]
    rules = option_rules(kind)
    refuse_unknown(keys, list(rules), f"a {kind.name} search", "search.")
    return kind(**{key: rules[key].parse(value, f"search.{key}") for key, value in keys.items()})


def _settle_data(
    levels: dict[str, Levels], given: Collection[str], models: list[ModelInfo]
) -> None:
    """Refuse factors that these models would ignore, and mark those that have no meaning."""
    own_data = [info.name for info in models if not info.uses_data]
    if own_data and len(own_data) < len(models):
        cause = f"{own_data[0]} does not train on the sweep's data, as the other models do"
        raise Invalid(cause, field="model", fix="Give it a sweep of its own")
    if "n_classes" in given and not own_data and not any(info.classifier for info in models):
        raise Invalid(
            "only a classifier has classes", field="n_classes", fix="Add `model: logistic`"
        )
    if own_data:
        for name in ("dataset", *SYNTHETIC_FACTORS, "intercept", "standardize"):
            if name in given:
                raise Invalid(
                    f"{own_data[0]} does not train on the sweep's data", field=name, fix="Remove it"
                )
        levels |= dict.fromkeys(SYNTHETIC_FACTORS, ABSENT)
    elif "dataset" in given:
        for name in SYNTHETIC_FACTORS:
            if name in given:
                fix = f"Remove {name}, or remove dataset"
                raise Invalid("it shapes synthetic data, not a data set", field=name, fix=fix)
            levels[name] = ABSENT
    else:
        for name in REQUIRED_WITHOUT_DATASET:
            if name not in given:
                raise Invalid("it is missing", field=name, fix="Give it, or name a dataset")


def _model_entries(
    document: Mapping[str, Any],
    network: Mapping[str, tuple[Rule, Levels]],
    plugins: Iterable[ComponentInfo],
) -> list[Entry[ModelInfo]]:
    catalog = {name: kind.describe() for name, kind in MODELS.items()}
    catalog |= {info.name: info for info in plugins if isinstance(info, ModelInfo)}
    given = document.get("model", FACTORS["model"].default)
    entries = [
        parse_entry("model", info, keys, network if info.takes_network_factors else {})
        for info, keys in named_entries("model", given, catalog)
    ]
    unused = [name for name in NETWORK_FACTORS if name in document]
    if unused and not any(entry.info.takes_network_factors for entry in entries):
        network_name = next(name for name, info in catalog.items() if info.takes_network_factors)
        fix = f"Add `model: {network_name}`"
        if owner := next((e.info.name for e in entries if unused[0] in e.info.options), None):
            fix = f"Move it into the model's entry, as in {{name: {owner}, {unused[0]}: ...}}"
        raise Invalid("only a built-in network takes it from here", field=unused[0], fix=fix)
    return entries


def _optimizer_entries(
    document: Mapping[str, Any],
    steps: Mapping[str, tuple[Rule, Levels]],
    plugins: Iterable[ComponentInfo],
    search: Search,
) -> list[Entry[OptimizerInfo]]:
    catalog = {name: kind.info for name, kind in OPTIMIZERS.items()}
    catalog |= {
        info.name: info
        for info in plugins
        if isinstance(info, OptimizerInfo)
        if info.name not in OPTIMIZERS or OPTIMIZERS[info.name].replaceable
    }
    found = named_entries("optimizer", document.get("optimizer", []), catalog)
    entries = [
        parse_entry("optimizer", info, keys, steps, search.takes_spaces) for info, keys in found
    ]
    if rate := search.fixed_rate():
        entries = [with_rate(entry, rate, document) for entry in entries]
    return [with_one_budget(entry, document) for entry in entries]


def _model_choices(entries: list[Entry[ModelInfo]]) -> Iterator[ModelChoice]:
    """A label shows what the entry sets. A network's shape also has factors of its own."""
    seen = set()
    for entry in entries:
        info = entry.info
        for options in points(entry.options):
            if (key := (info.name, *options.values())) not in seen:
                seen.add(key)
                label = info.label({name: options[name] for name in entry.given})
                shape = (
                    options[n] if info.takes_network_factors else None for n in NETWORK_FACTORS
                )
                yield ModelChoice._make((label, *shape, info.name, options))


def _check_size(
    levels: Mapping[str, Levels], entries: Mapping[str, list[Entry[Any]]], limits: Limits
) -> None:
    sizes = {name: value.size for name, value in levels.items()}
    total = math.prod(sizes[name] for name in SHARED_FACTORS)
    for factor, own in entries.items():
        total *= sum(entry.size for entry in own)
        for entry in own:
            sizes |= {f"{factor}.{name}": value.size for name, value in entry.given.items()}
    if total > limits.max_runs:
        raise _too_many(total, max(sizes, key=lambda name: sizes[name]), limits)


def _too_many(total: int, largest_key: str, limits: Limits) -> Invalid:
    count = f"{total:,}" if total < 10**18 else "over 1e18"
    return TooManyRuns(
        f"the sweep would have {count} runs, and the limit is {limits.max_runs:,}",
        field=largest_key,
        fix="Give it fewer values, or split the sweep",
    )
