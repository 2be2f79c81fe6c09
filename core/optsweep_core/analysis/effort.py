"""What each problem cost to solve, for the summaries that compare work to tolerance."""

from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from optsweep_core.analysis.labels import listed, number_text
from optsweep_core.analysis.query import CLOCK, Query
from optsweep_core.domain.factors import PROBLEM_FACTORS

METRICS = {"passes": "passes_to_tolerance", "seconds": "seconds_to_tolerance"}


class Efforts(NamedTuple):
    by: list[str]
    problem: list[str]
    """The factors, seed included, that tell one group's problems apart."""
    table: pl.DataFrame
    """A row for each group and problem. Its `cost` is null if no run reached the tolerance."""
    unit: str


def efforts(query: Query, *extra: str) -> Efforts:
    """Settings that `by` leaves out, such as the rate, are tuned: the cheapest run counts."""
    metric = query.parameters["metric"]
    by = list(dict.fromkeys(["optimizer", *query.groups()]))
    varied = [*query.factors, *extra]
    clock: Sequence[str] = CLOCK if metric == "seconds" else ()
    runs = query.load(*by, *varied, *clock, METRICS[metric])
    unit = "data passes"
    if clock:
        by += query.clocks(runs)
        unit = f"{' or '.join(runs['seconds_basis'].drop_nulls().unique().sort())} seconds"
    problem = [n for n in PROBLEM_FACTORS if n in ("seed", *varied) and n not in by]
    if tuned := [name for name in query.factors if name not in (*by, *problem)]:
        query.notes.append(f"Each optimizer takes its best {listed(tuned)} on each problem.")
    query.notes.append(f"The tolerance is a gap of {number_text(query.source.controls.tolerance)}.")
    table = runs.group_by(*by, *problem, maintain_order=True).agg(
        cost=pl.when(~pl.col("diverged")).then(METRICS[metric]).min(), seeded=pl.col("seeded").any()
    )
    return Efforts(by, problem, table, unit)
