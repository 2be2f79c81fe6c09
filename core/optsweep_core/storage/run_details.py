"""Reads one run in full."""

import numpy as np
from sqlalchemy import func, select

from optsweep_core.domain.errors import NotFound
from optsweep_core.domain.runs.records import Run, RunDetail
from optsweep_core.domain.text.accounts import account_of
from optsweep_core.storage.database import Database
from optsweep_core.storage.encoding import decode_fields, decode_trace
from optsweep_core.storage.tables import (
    IS_LISTED,
    definitions,
    runs,
    snapshots,
    sweeps,
    traces,
)


def get_run(db: Database, run_id: int) -> RunDetail:
    """An unfinished run's trace is what it has saved so far."""
    either = (
        func.coalesce(traces.c[n], snapshots.c[n]).label(n) for n in ("column_names", "points")
    )
    query = select(
        *runs.c[tuple(Run.model_fields)],
        *traces.c["worker", "threads", "versions", "task_id"],
        *either,
    )
    query = query.add_columns(snapshots.c.refusal.label("not_saved"), definitions.c.controls)
    query = query.select_from(
        runs.join(sweeps).join(definitions).outerjoin(traces).outerjoin(snapshots)
    )
    with db.connect() as connection:
        row = connection.execute(query.where(runs.c.id == run_id, IS_LISTED)).mappings().first()
    if row is None:
        raise NotFound(f"There is no run {run_id}", fix="List a sweep's runs to find its id")
    lists = None
    if row["points"] is not None:
        trace = decode_trace(row["column_names"], row["points"])
        lists = {
            name: np.where(np.isfinite(trace[name]), trace[name], np.array(None)).tolist()
            for name in trace.dtype.names or ()
        }
    run = RunDetail.model_validate(decode_fields(row) | {"trace": lists})
    return run.model_copy(
        update={"account": account_of(run, row["controls"].get("divergence_threshold"))}
    )
