"""The runs on which optimizers are compared: one for each rival, problem and seed."""

import math
from typing import NamedTuple

import polars as pl

from optsweep_core.analysis.grouping import grouped
from optsweep_core.analysis.paired import after_choice, paired_tests, shown_lead
from optsweep_core.analysis.query import CLOCK, RATE, Query, Unanswerable
from optsweep_core.analysis.tuning import CONVERGED, compared_runs
from optsweep_core.analysis.validation import is_validated
from optsweep_core.domain.runs.further_metrics import VALIDATION_LOSS, higher_is_better
from optsweep_core.domain.runs.outcomes import ROUNDING
from optsweep_core.domain.runs.records import SecondsBasis
from optsweep_core.domain.specs.factors import STEP_FACTORS, SWEEP
from optsweep_core.domain.text.labels import group_text, listed
from optsweep_core.domain.values import AUTO

# Two runs within the tolerance of the optimum are a tie in these.
DISTANCES = ("final_loss", "relative_gap", "parameter_error", "final_gradient_norm")
FIELDS = (
    *DISTANCES,
    *("passes_to_tolerance", "seconds_to_tolerance", "data_passes", "seconds"),
    *("gradient_evaluations", "steps_taken", "state_bytes", "oscillation", "mean_gradient_norm"),
)
"""The fields of a run that can be compared. In each, lower is better."""
PROJECTION_ERROR = 0.25


class Contest(NamedTuple):
    runs: pl.DataFrame
    """With the columns that `paired_tests` needs."""
    problem: list[str]
    metric: str
    higher: bool | None
    """Whether higher is better. None where nobody has said."""

    def mean_ranks(self) -> pl.DataFrame:
        """Each optimizer's `mean_rank` over the `problems` that all ran, in which 1 is the best."""
        each = grouped(self._ranked(), ["optimizer", *self.problem], rank=pl.mean("rank"))
        return grouped(each, ["optimizer"], mean_rank=pl.mean("rank"), problems=pl.len())

    def outranks(self, first: str, second: str) -> bool:
        """Whether the first's lead in mean rank holds over seeds, corrected for all pairs."""
        by_seed = (
            self._ranked()
            .group_by("optimizer", "seed")
            .agg(pl.mean("rank"), pl.col("seeded").any(), pl.max("choices"))
        )
        runs = by_seed.with_columns(value="rank", cost="rank", solved=False, rounding=1e-12)
        test = paired_tests(runs.filter(optimizer=first), runs.filter(optimizer=second), [])
        pairs = math.comb(runs["optimizer"].n_unique(), 2)
        return bool(test.select(shown_lead(after_choice(pl.col("p_value") * pairs))).item() > 0)

    def _ranked(self) -> pl.DataFrame:
        keys, runs = [*self.problem, "seed"], self.runs
        fair = runs.filter(pl.len().over(keys) == runs["optimizer"].n_unique())
        cost = pl.when("solved").then(-math.inf).otherwise(pl.col("cost").round_sig_figs(12))
        return fair.with_columns(rank=cost.fill_null(math.inf).rank().over(keys))


def contest(query: Query) -> Contest:
    metric, higher = _metric(query)
    clock = CLOCK if metric.startswith("seconds") else ()
    factors = [name for name in query.factors if name != "optimizer"]
    columns = [metric, *factors, *clock, "optimizer", "data_passes", "optimal_loss", "dtype"]
    runs = compared_runs(query, query.groups(), *columns, *["choices"] * bool(query.tried))
    if clock and runs.n_unique(clock) > 1:
        raise Unanswerable(
            "Refused: these seconds come from different hardware or bases. Filter the runs, "
            "set `engine: rows`, or compare data passes."
        )
    rounding = pl.col("dtype").replace_strict(ROUNDING)
    if clock and runs["seconds_basis"][0] == SecondsBasis.PROJECTED:
        # One timed sample prices the runs of many seeds, so no seed shows the error in it.
        rounding = pl.lit(PROJECTION_ERROR)
        query.notes.append(f"Projected seconds within {PROJECTION_ERROR:.0%} are a tie.")
    value = pl.when(~pl.col("diverged"), pl.col(metric).is_not_null()).then(metric).cast(float)
    runs = runs.with_columns(
        value=value,
        cost=-value if higher else value,
        solved=CONVERGED & ~pl.col("diverged") & (metric in DISTANCES),
        rounding=rounding,
        choices=pl.col("choices") if "choices" in runs else 1,
    )
    _check_values(runs, metric)
    factors = [
        name
        for name in factors
        if name not in RATE or "best_lr" not in runs or name in query.groups()
    ]
    problem = [name for name in query.groups() if name in factors]
    problem += [name for name in factors if name not in problem]
    # A setting is part of the problem if all optimizers share its levels, and else of the rival.
    own = [
        name for name in problem if name in (*STEP_FACTORS, SWEEP) and not _is_shared(runs, name)
    ]
    problem = [name for name in problem if name not in own]
    return Contest(_named(runs, own, problem), problem, metric, higher)


def _metric(query: Query) -> tuple[str, bool | None]:
    metric, aims = query.parameters["metric"], {}
    if query.source.tunings:
        aims = dict(query.frame("tuned_for", "maximized").drop_nulls().unique().rows())
    if metric == AUTO:
        usual = VALIDATION_LOSS if is_validated(query) else "final_loss"
        metric = next(iter(aims)) if len(aims) == 1 else usual
    return metric, aims.get(metric, False if metric in FIELDS else higher_is_better(metric))


def _check_values(runs: pl.DataFrame, metric: str) -> None:
    """A run that never reached the tolerance has lost. One that never took the metric has not."""
    if runs["value"].is_null().all():
        raise Unanswerable(f"No run has a value of {metric}: each diverged, or had none.")
    lacking = runs.filter(
        pl.col("value").is_null(), ~pl.col("diverged"), pl.col("outcome") != "diverged"
    )
    if lacking.height and not metric.endswith("_to_tolerance"):
        raise Unanswerable(
            f"Some runs of {listed(lacking['optimizer'].unique().sort())} have no {metric}. "
            "Filter them out, or compare another metric."
        )


def _is_shared(runs: pl.DataFrame, factor: str) -> bool:
    levels = runs.n_unique([factor])
    return levels > 1 and runs.n_unique(["optimizer", factor]) == levels * runs.n_unique(
        ["optimizer"]
    )


def _named(runs: pl.DataFrame, own: list[str], problem: list[str]) -> pl.DataFrame:
    """An optimizer with several settings on one problem is as many rivals."""
    if not own:
        return runs
    settings = runs.select(pl.struct(own).n_unique().over("optimizer", *problem)).to_series()
    several = runs.filter(settings > 1).select("optimizer", *own).unique()
    names: dict[object, str] = {}
    for rows in several.partition_by("optimizer"):
        differing = ["optimizer", *(name for name in own if rows[name].n_unique() > 1)]
        names |= dict(
            zip(rows.rows(), map(group_text, rows.select(differing).to_dicts()), strict=True)
        )
    labels = [names.get(row, row[0]) for row in runs.select("optimizer", *own).rows()]
    return runs.with_columns(optimizer=pl.Series(labels))
