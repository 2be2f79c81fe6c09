"""What each problem cost to solve, for the summaries that compare work to tolerance."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from optsweep_core.analysis import progress
from optsweep_core.analysis.fairness import caveats
from optsweep_core.analysis.query import CLOCK, Query
from optsweep_core.analysis.trace_columns import seconds_along
from optsweep_core.domain.specs.factors import PROBLEM_FACTORS
from optsweep_core.domain.text.labels import listed, number_text

METRICS = {"passes": "passes_to_tolerance", "seconds": "seconds_to_tolerance"}
COST = pl.col("cost")


class Efforts(NamedTuple):
    by: list[str]
    problem: list[str]
    """The factors, seed included, that tell one group's problems apart."""
    table: pl.DataFrame
    """A row for each group and problem. Its `cost` is null if the run never reached the target."""
    unit: str
    caveats: list[str]


def efforts(query: Query, *extra: str, needs_optimum: bool = False) -> Efforts:
    """Settings that `by` leaves out, such as the rate, are tuned on each problem.

    A target that the runs set themselves can rank them, but is not equally hard on two problems.
    `needs_optimum` leaves such problems out.
    """
    metric = query.parameters["metric"]
    by = list(dict.fromkeys(["optimizer", *query.groups()]))
    varied = [*query.factors, *extra]
    clock: Sequence[str] = CLOCK if metric == "seconds" else ()
    runs = query.load(*by, *varied, *clock, METRICS[metric], "data_passes", "optimal_loss")
    runs = query.with_gaps(runs) if needs_optimum else runs
    unit = "data passes"
    if clock:
        by += query.clocks(runs)
        unit = f"{' or '.join(runs['seconds_basis'].drop_nulls().unique().sort())} seconds"
    problem = [n for n in PROBLEM_FACTORS if n in ("seed", *varied) and n not in by]
    if tuned := [name for name in query.factors if name not in (*by, *problem)]:
        query.notes.append(f"Each optimizer takes its best {listed(tuned)} on each problem.")
    runs = runs.with_columns(cost=pl.when(~pl.col("diverged")).then(_costs(query, runs, metric)))
    case = [name for name in (*by, *problem) if name != "seed"]
    chosen = _at_best_settings(runs, case, tuned)
    table = chosen.select(*by, *problem, "cost", "seeded")
    return Efforts(by, problem, table, unit, caveats(query, chosen, seconds=bool(clock)))


def _at_best_settings(runs: pl.DataFrame, case: list[str], tuned: list[str]) -> pl.DataFrame:
    """One setting serves all seeds. Choosing for each seed would reward luck, and many settings.

    The best solves the largest share of seeds, and then costs least. Of those that solve none,
    it is the one that was given most work.
    """
    if not tuned:
        return runs
    settings = runs.group_by(*case, *tuned, maintain_order=True).agg(
        unstable=pl.col("diverged").any(),
        given=-pl.max("data_passes"),
        unsolved=COST.null_count() / pl.len(),
        runs=-pl.len().cast(int),
        typical=COST.log1p().mean(),
    )
    ranked = settings.sort("unsolved", "runs", "typical", "unstable", "given", maintain_order=True)
    best = ranked.unique(case, keep="first")
    return runs.join(best, [*case, *tuned], "semi", nulls_equal=True, maintain_order="left")


def _costs(query: Query, runs: pl.DataFrame, metric: str) -> pl.Series:
    """Each run's cost to the tolerance or, with no known optimum, to its problem's target."""
    tolerance, stored = number_text(query.source.controls.tolerance), runs[METRICS[metric]]
    known = runs["optimal_loss"].is_not_null()
    if known.any():
        query.notes.append(f"The tolerance is a gap of {tolerance}.")
    if known.all():
        return stored
    query.notes.append(
        "With no known optimum, the target is the lowest loss that any of these runs reached on "
        f"the problem, to within {tolerance} of the fall to it."
    )
    ids = query.frame("id")["id"]
    targets = dict(zip(ids, progress.progress(query)["target"], strict=True))
    totals = dict(query.frame("id", "seconds").rows()) if metric == "seconds" else {}
    costs: dict[int, float] = {}
    for run, trace in query.source.traces(run for run in ids if targets[run] is not None):
        if (met := trace["loss"] <= targets[run]).any():
            spent = seconds_along(trace, totals[run]) if totals else trace["data_passes"]
            costs[run] = spent[met.argmax()]
    return stored.zip_with(known, pl.Series([costs.get(run) for run in ids], dtype=pl.Float64))
