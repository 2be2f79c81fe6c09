"""Puts sweeps and made-up results straight into storage, with no worker."""

import numpy as np

from optsweep_core.domain.runs.records import Result, Trace
from optsweep_core.linalg.tables import named_columns
from optsweep_core.planning.lanes import Round
from optsweep_core.planning.spec import parse_spec
from optsweep_core.storage import claims, intake
from optsweep_core.storage.attempts import StoredResult
from tests.support.lab import SMALL


def round_of(*grids):
    return Round(grids, {}, {"cpu": 2**40})


def accept(db, owner="someone", key=None, **factors):
    spec = parse_spec(SMALL | factors)
    return intake.accept(db, spec, round_of(spec.grid), owner=owner, dataset_ids={}, key=key)


def claimer(db, sweep_id, lease_seconds=30, run_seconds=60):
    sweep = claims.assignment(db, sweep_id)
    terms = claims.Terms("w", lease_seconds, run_seconds)
    return lambda after=None: claims.claim(db, sweep, 0, terms, after=after)


def record(**result):
    names = [*Trace.model_fields, *result.get("metrics", ())]
    trace = named_columns({name: np.ones(51) for name in names})
    return StoredResult(Result(outcome="converged", **result), "cpu", "w", 1, {}, None, trace)
