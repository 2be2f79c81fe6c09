"""The runs' validation loss, where they have one."""

import polars as pl

from optsweep_core.analysis.query import Query
from optsweep_core.domain.runs.further_metrics import VALIDATION_LOSS


def validation_loss(query: Query) -> pl.Series:
    """For each done run. It is null without a validation split."""
    if VALIDATION_LOSS in query.source.metric_names:
        return query.frame(VALIDATION_LOSS)[VALIDATION_LOSS]
    return pl.repeat(None, query.frame("id").height, dtype=pl.Float64, eager=True).alias(
        VALIDATION_LOSS
    )


def is_validated(query: Query) -> bool:
    """Whether every run has a validation split. One that overflowed has no value to show it by."""
    if VALIDATION_LOSS not in query.source.metric_names:
        return False
    runs = query.frame(VALIDATION_LOSS, "outcome")
    lacking = runs.filter(pl.col("outcome") != "diverged")[VALIDATION_LOSS].has_nulls()
    return not lacking
