"""Which of the rates that were tried is the best, and the runs that a comparison then rests on."""

from collections.abc import Sequence

import polars as pl

from optsweep_core.analysis import progress
from optsweep_core.analysis.grouping import grouped, within
from optsweep_core.analysis.query import RATE, Query
from optsweep_core.analysis.validation import validation_loss
from optsweep_core.domain.runs.further_metrics import VALIDATION_LOSS
from optsweep_core.domain.specs.factors import RECIPE_FACTORS, UNLIKE_LOSSES
from optsweep_core.domain.text.labels import listed, number_text
from optsweep_core.domain.values import AUTO

BEST, ALL = "best", "all"
SETTINGS = {"settings": (ALL, BEST)}
RATES = {"rates": (AUTO, BEST, ALL)} | SETTINGS
"""The parameters of every summary that compares optimizers."""
RESULTS = ("relative_gap", "final_loss", "passes_to_tolerance", "data_passes")
CHOSEN_ON_VALIDATION = "With a validation split, the best rate has the lowest mean validation loss."
# A rate works if every one of its runs leaves at most this share of the possible fall in loss.
MOST_REMAINING = 0.5
# Releases before schema 0002 called a network converged on a flat gradient alone.
CONVERGED = (pl.col("outcome") == "converged") & pl.col("optimal_loss").is_not_null()


def load_for_tuning(query: Query, *columns: str) -> pl.DataFrame:
    """The done runs, with these columns and all that `rates_tried` needs."""
    runs = query.load(*columns, *RATE, "effective_lr", *RESULTS, *progress.COLUMNS)
    return runs.hstack(progress.progress(query)).with_columns(validation_loss(query))


def rates_tried(runs: pl.DataFrame, by: Sequence[str], tolerance: float) -> pl.DataFrame:
    """A row for each group and rate."""
    stable = ~pl.col("diverged").any()
    return runs.group_by(*dict.fromkeys([*by, *RATE])).agg(
        step=pl.median("effective_lr"),
        runs=pl.len(),
        stable=stable,
        works=stable & (pl.col("remaining") <= MOST_REMAINING).fill_null(False).all(),
        converged=CONVERGED.sum(),
        # The mean weighs every seed, so that one lucky seed cannot carry a rate.
        decades_left=(pl.col("relative_gap") / tolerance).clip(1).log10().mean(),
        passes_to_tolerance=pl.when(CONVERGED.all()).then(pl.median("passes_to_tolerance")),
        relative_gap=pl.median("relative_gap"),
        final_loss=pl.median("final_loss"),
        data_passes=pl.median("data_passes"),
        # A seed with no finite value must not drop out of the mean, and so flatter its rate.
        held_out=pl.when(~pl.col(VALIDATION_LOSS).has_nulls()).then(pl.mean(VALIDATION_LOSS)),
    )


def best_rates(rates: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """Each group's best rate, or its lowest if none is stable.

    The validation loss decides if there is one. If not, the gap does, and with no gap the loss.
    """
    merits = ("held_out", "decades_left", "passes_to_tolerance", "relative_gap", "final_loss")
    order = [*(pl.when("stable").then(merit) for merit in merits), pl.col("step"), *RATE]
    return rates.sort(order, nulls_last=True, maintain_order=True).unique(by, keep="first")


def is_tuned(query: Query) -> bool:
    """Whether optimizers are taken at their best rates. The study's own view pools them."""
    choice = query.parameters["rates"]
    return choice == BEST or (choice == AUTO and not query.source.controls.divergence_threshold)


def comparing_groups(query: Query, preferred: str) -> list[str]:
    """The usual grouping. Rivals meet at their best rates, so the rate is then no axis.

    Losses of different data sets or models are on different scales, and so are kept apart. So are
    the budgets and the recipes of one optimizer.
    """
    if query.by is not None:
        return query.groups()
    rivals = query.frame("optimizer")["optimizer"].n_unique() > 1
    apart = is_tuned(query) and (rivals or query.parameters["rates"] == BEST)
    by = query.optimizer_and(preferred, RATE if apart else ())
    swept = (name for name in (*UNLIKE_LOSSES, "passes", *RECIPE_FACTORS) if name in query.factors)
    return by + [name for name in swept if name not in by and query.is_an_axis(name)]


def compared_runs(query: Query, by: Sequence[str], *columns: str) -> pl.DataFrame:
    """The runs at each optimizer's best rate on each problem, or at all rates if that is asked for.

    Tuned runs have the columns `best_lr` and `choices`, the number of rates tried. Under
    `rates=auto`, a rate in `by` is never tuned away.
    """
    kept = by if query.parameters["rates"] != BEST else ()
    searched = [name for name in RATE if name in query.factors and name not in kept]
    case = list(dict.fromkeys(["optimizer", *(n for n in query.factors if n not in searched)]))
    if not searched or not _has_choices(query.frame(*case, *searched), case):
        return query.load(*by, *columns)
    if not is_tuned(query):
        query.notes.append("Each group pools its rates. With rates=best it takes the best.")
        return query.load(*by, *columns)

    runs = load_for_tuning(query, *by, *columns, *case)
    rates = rates_tried(runs, case, query.source.controls.tolerance)
    best = best_rates(rates.with_columns(at_edge=at_edge(case), choices=pl.len().over(case)), case)
    query.chosen_rates.update(rate_spans(best, "step"))
    named = listed((f"{span} for {name}" for name, span in query.chosen_rates.items()), most=12)
    query.notes.append(
        "Each optimizer takes its best rate on each problem, or its lowest if all diverged: "
        f"{named}. With rates=all it pools them."
    )
    if best["held_out"].count():
        query.notes.append(CHOSEN_ON_VALIDATION)
    keys = list(dict.fromkeys([*case, *RATE]))
    chosen = best.select(*keys, "at_edge", "choices", best_lr="step")
    return runs.join(chosen, keys, nulls_equal=True, maintain_order="left")


def at_edge(by: Sequence[str]) -> pl.Expr:
    """Whether a rate is the lowest or the highest of its group's. Null if it is the only one."""
    step = pl.col("step")
    lowest, highest = within(step.min(), by), within(step.max(), by)
    return pl.when(lowest < highest).then((step == lowest) | (step == highest))


def rate_column(runs: pl.DataFrame) -> dict[str, pl.Expr]:
    """For a table of tuned runs: each group's rate, or null where its problems took several."""
    rate = pl.col("best_lr")
    return (
        {"best_lr": pl.when(rate.n_unique() == 1).then(rate.first())} if "best_lr" in runs else {}
    )


def _has_choices(settings: pl.DataFrame, case: list[str]) -> bool:
    return settings.n_unique() > settings.n_unique(case)


def rate_spans(runs: pl.DataFrame, rate: str) -> dict[str, str]:
    """Each optimizer's one rate, or its lowest and its highest."""
    spans = grouped(runs.drop_nulls(rate), ["optimizer"], low=pl.min(rate), high=pl.max(rate))
    return {
        name: " to ".join(dict.fromkeys(map(number_text, ends))) for name, *ends in spans.rows()
    }
