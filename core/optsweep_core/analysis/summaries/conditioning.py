"""The condition number that the drawn data really has, beside the requested one."""

from functools import partial

import polars as pl

from optsweep_core.analysis.figures.groups import draw_means
from optsweep_core.analysis.grouping import grouped
from optsweep_core.analysis.intervals import estimates
from optsweep_core.analysis.query import Finding, Query, SummaryKind
from optsweep_core.domain.text.labels import counted

SHAPERS = ("condition_number", "n_samples", "n_features", "dataset", "spectrum")
# These change the matrix that is measured.
CHANGERS = ("standardize", "intercept", "l2")
MEASURED = pl.col("measured_condition_number")


def _find(query: Query) -> Finding:
    by = query.groups(*(name for name in (*SHAPERS, *CHANGERS) if name in query.factors))
    runs = query.load(*by, "condition_number", "measured_condition_number", "rank", "l2")
    counts = grouped(
        runs,
        by,
        runs=pl.len(),
        excluded=MEASURED.null_count(),
        median=MEASURED.median(),
        times_requested=(MEASURED / pl.col("condition_number")).median(),
    )
    last = ("median", "times_requested")
    table = counts.hstack(estimates(runs, by, means={"mean": MEASURED}))
    table = table.select(pl.exclude(last), *last)
    lacking = runs.filter(MEASURED.is_null())["rank"]
    if lacking.count():
        singular = counted(lacking.count(), "run")
        query.notes.append(f"The data of {singular} is singular, and has no finite κ.")
    if lacking.has_nulls():
        unmeasured = counted(lacking.null_count(), "run")
        query.notes.append(
            f"No κ was stored with {unmeasured}. It is not measured on sparse data or on a model's "
            "own. On other data, run the sweep again."
        )
    if (runs["l2"] > 0).any():
        query.notes.append("With l2, a linear model's κ includes the penalty, which lowers it.")
    draw = partial(draw_means, table=table.with_columns(diverged=0), by=by, title="Measured κ")
    return Finding(by, table, draw)


CONDITIONING = SummaryKind(
    "conditioning",
    "Measured condition number",
    "The drawn data's condition number, which is far above the requested one where n is near d.",
    _find,
)
