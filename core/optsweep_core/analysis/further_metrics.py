"""What a further metric's name tells of it. A user's own may be anything else."""

import polars as pl

from optsweep_core.analysis.query import Query

VALIDATION_LOSS = "validation_loss"


def higher_is_better(metric: str) -> bool | None:
    """None where nobody has said, and so no verdict can rank by it."""
    return {"accuracy": True, "loss": False}.get(metric.rpartition("_")[2])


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
