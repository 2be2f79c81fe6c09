"""Puts sweeps and made-up results straight into storage, with no worker."""

import numpy as np

from optsweep_core.domain.runs import TRACE_COLUMNS, Result
from optsweep_core.domain.scheduling import Lane
from optsweep_core.domain.spec import parse_spec
from optsweep_core.storage import claims, intake
from optsweep_core.storage.attempts import Record
from tests.support.lab import SMALL


def accept(db, owner="someone", key=None, lanes_of=None, **factors):
    spec = parse_spec(SMALL | factors)
    return intake.accept(
        db,
        spec,
        owner=owner,
        lanes=[Lane("cpu", None, 1)],
        lanes_of=lanes_of or (lambda _: [0] * len(spec.grid.methods)),
        dataset_ids={},
        key=key,
    )


def claimer(db, sweep_id, lease_seconds=30, run_seconds=60):
    sweep = claims.assignment(db, sweep_id)
    times = {"lease_seconds": lease_seconds, "run_seconds": run_seconds}
    return lambda after=None: claims.claim(db, sweep, 0, after=after, worker_id="w", **times)


def record(**result):
    points = np.ones((51, len(TRACE_COLUMNS))).tobytes()
    return Record(Result(outcome="converged", **result), "cpu", "w", 1, {}, None, points)
