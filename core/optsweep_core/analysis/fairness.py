"""Terms on which optimizers are not equal, for the plan and for every verdict that ranks them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

import polars as pl

from optsweep_core.analysis.catalog_order import in_catalog_order
from optsweep_core.analysis.grouping import ordered
from optsweep_core.analysis.query import RATE, Query
from optsweep_core.domain.options import picked
from optsweep_core.domain.specs.factors import HELD_OUT, RECIPE_FACTORS
from optsweep_core.domain.specs.grid import Method
from optsweep_core.domain.text.labels import listed, number_text
from optsweep_core.domain.values import Scalar
from optsweep_core.optimizers import OPTIMIZERS
from optsweep_core.optimizers.transforms import Recipe
from optsweep_core.planning.spaces import corners

# Amounts of work or of tuning are unequal from this ratio on.
UNEQUAL = 1.5
# A rate of 1 suits these on any problem.
SCALE_FREE = ("quasi-Newton", "second-order")
SETTINGS = Method._fields[:-1]
WEIGHT_DECAY = "optimizer.weight_decay"


def unequal_work(passes: Mapping[str, float], cut_short: Collection[str]) -> str | None:
    """`passes` is the most that each optimizer makes. Those `cut_short` could have used more."""
    most = max(passes.values(), default=0)
    if most == 0 or not any(UNEQUAL * passes[label] <= most for label in cut_short):
        return None
    ranked = sorted(in_catalog_order(passes), key=passes.__getitem__)
    amounts = [f"{number_text(passes[label], 4)} for {label}" for label in ranked]
    if len(amounts) > 6:
        # A long list keeps both of its ends.
        amounts[3:-3] = ["others between"]
    return f"Work is unequal: data passes run up to {listed(amounts, most=7)}."


def unequal_tuning(methods: Iterable[Method]) -> str | None:
    """More settings are more chances to win. Steps are a budget, and so count as no setting."""
    tried = {
        (m.optimizer_name, m.optimizer, m.lr, m.lr_scale, m.batch_size, picked(Recipe, m))
        for m in methods
    }
    counts = Counter(name for name, *_ in tried)
    if max(counts.values()) < UNEQUAL * min(counts.values()):
        return None
    ranked = sorted(in_catalog_order(counts), key=lambda name: -counts[name])
    amounts = listed(f"{counts[name]:,} for {name}" for name in ranked)
    return f"Tuning is unequal: the settings tried are {amounts}."


def unequal_rates(methods: Iterable[Method]) -> str | None:
    """`lr: auto` fits the problem for some optimizers, and is a mere default for others."""
    rates = defaultdict[str, set[tuple[float | None, float]]](set)
    for method in methods:
        rates[method.optimizer_name].add((method.lr, method.lr_scale))
    fitted, fixed, on_default = [], [], False
    for name in in_catalog_order(rates):
        info = OPTIMIZERS[name].info if name in OPTIMIZERS else None
        lr, scale = next(iter(rates[name]))
        if info and info.default_lr is None and any(lr is None for lr, _ in rates[name]):
            fitted.append(name)
        elif len(rates[name]) == 1 and not (info and info.family in SCALE_FREE):
            rate = lr or (info and info.default_lr)
            fixed.append(f"{name} ({number_text(rate * scale) if rate else 'its default'})")
            on_default |= lr is None
    if fitted and fixed:
        return (
            f"Rates are unequal: they are fitted to each problem for {listed(fitted)}, "
            f"and fixed for {listed(fixed)}."
        )
    if on_default and len(rates) > 1:
        return f"Rates are untuned: they ignore the problem for {listed(fixed)}."
    return None


def unequal_recipes(methods: Iterable[Method]) -> str | None:
    """A schedule or an average can gain more than the choice of optimizer does."""
    recipes = defaultdict[str, set[Recipe]](set)
    for method in methods:
        recipes[method.optimizer_name].add(picked(Recipe, method))

    def differs(factor: str) -> bool:
        return len({frozenset(getattr(one, factor) for one in own) for own in recipes.values()}) > 1

    if unlike := [factor for factor in RECIPE_FACTORS if differs(factor)]:
        return f"Recipes are unequal: the optimizers differ in {listed(unlike)}."
    return None


def unequal_losses(methods: Collection[Method]) -> str | None:
    decaying = {m.optimizer for m in methods if m.optimizer_options.get("weight_decay")}
    if not decaying or decaying == {method.optimizer for method in methods}:
        return None
    return (
        f"Aims are unequal: weight decay keeps {listed(in_catalog_order(decaying))} "
        "from the optimum of the loss that is scored."
    )


def caveats(
    query: Query, runs: pl.DataFrame, *, seconds: bool = False, metric: str = ""
) -> list[str]:
    """What a verdict on these runs must add. They need `optimizer` and `data_passes`."""
    if query.frame("optimizer").n_unique() < 2:
        return []
    searches = query.source.tunings
    methods = [
        one._replace(optimizer=space.label)
        for spec in searches
        for space in spec.grid.spaces
        for one in corners(space)
    ] or _methods(query)
    spent = (
        runs.filter(~pl.col("diverged"))
        .group_by("optimizer")
        .agg(pl.max("data_passes").fill_null(0), short=(pl.col("outcome") != "converged").any())
    )
    passes = dict(spent.select("optimizer", "data_passes").rows())
    sentences = [
        unequal_work(passes, spent.filter("short")["optimizer"].to_list()),
        *(_of_searches(query) if searches else [unequal_tuning(methods), unequal_rates(methods)]),
        unequal_recipes(methods),
        None if metric.startswith(HELD_OUT) else unequal_losses(methods),
        _at_edges(runs),
        _unequal_code(methods) if seconds else None,
    ]
    return list(filter(None, sentences))


def unlike_rates(query: Query, by: Collection[str]) -> str | None:
    """For a count of runs, which says as much of the rates that were tried as of the optimizer."""
    pooled = [name for name in RATE if name in query.factors and name not in by]
    if not pooled or "optimizer" not in by or "optimizer" not in query.factors:
        return None
    tried = query.frame("optimizer", *pooled).unique()
    if tried.height == tried.n_unique(pooled) * tried["optimizer"].n_unique():
        return None
    return "The optimizers were given different rates, so these shares do not rank them."


def _methods(query: Query) -> list[Method]:
    """The distinct methods among the runs, with the one option that matters here."""
    options = [name for name in query.source.option_columns if name == WEIGHT_DECAY]
    found = (query.tried or query.source).frame([*SETTINGS, *options]).unique()

    def method(row: tuple[Scalar, ...]) -> Method:
        decay = dict(zip(["weight_decay"], row[len(SETTINGS) :], strict=False))
        return Method._make((*row[: len(SETTINGS)], decay))

    return list(map(method, found.rows()))


def winners_at_edges(runs: pl.DataFrame) -> str | None:
    """For the final runs of tuning searches, with `optimizer`, `edges` and `outcome`."""
    cut_off = runs.filter(pl.col("edges").is_not_null(), pl.col("outcome") != "converged")
    found = ordered(cut_off.select("optimizer", "edges").unique(), ["optimizer", "edges"])
    if found.is_empty():
        return None
    named = listed(f"{optimizer} ({edges})" for optimizer, edges in found.rows())
    return f"A winner lies at the edge of its range for {named}, so a better one may lie beyond."


def _of_searches(query: Query) -> list[str | None]:
    runs = query.frame("optimizer", "edges", "outcome", "setting")
    budgets = {vars(spec.search)["trials"] for spec in query.source.tunings}
    unequal = runs["setting"].has_nulls() or max(budgets) >= UNEQUAL * min(budgets)
    return [
        "Tuning is unequal: the sweeps searched in other ways." if unequal else None,
        winners_at_edges(runs),
    ]


def _at_edges(runs: pl.DataFrame) -> str | None:
    if "at_edge" not in runs:
        return None
    cut_off = runs.filter("at_edge", pl.col("outcome") != "converged")["optimizer"].unique()
    if cut_off.is_empty():
        return None
    return (
        f"A best rate of {listed(in_catalog_order(cut_off))} lies at the grid's edge, "
        "so a better one may lie beyond."
    )


def _unequal_code(methods: Iterable[Method]) -> str | None:
    names = in_catalog_order({method.optimizer_name for method in methods})
    tuned = [name for name in names if name in OPTIMIZERS and OPTIMIZERS[name].info.tuned]
    if len(tuned) in (0, len(names)):
        return None
    return f"Seconds favour {listed(tuned)}, whose code is tuned for speed: compare data passes."
