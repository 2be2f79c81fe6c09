"""What a search is given from storage: its own spec, and the runs that have ended."""

import json
from functools import cache

from sqlalchemy import Connection, select

from optsweep_core.domain.components import ComponentInfo, described
from optsweep_core.domain.limits import UNLIMITED
from optsweep_core.domain.runs.records import Outcome, RunState
from optsweep_core.domain.service.replies import Sweep
from optsweep_core.domain.specs.grid import Mark, Method
from optsweep_core.planning.spec import Spec, parse_spec
from optsweep_core.search.base import SCORES, Ended
from optsweep_core.storage.tables import definitions, runs


def plugins_of(connection: Connection, sweep_id: int) -> list[ComponentInfo] | None:
    """As they were when the sweep was submitted. Release 0.1.0 did not keep them."""
    query = select(definitions.c.plugins).where(definitions.c.sweep_id == sweep_id)
    published = connection.scalar(query)
    return None if published is None else list(map(described, published))


def stored_spec(connection: Connection, sweep: Sweep) -> Spec:
    return parse_spec(sweep.spec, UNLIMITED, plugins_of(connection, sweep.id) or ())


def ended_runs(connection: Connection, sweep_id: int, threshold: float | None) -> list[Ended]:
    """In their order. With a `threshold`, that is the rule by which a run has diverged."""
    names = ("state", "outcome", "metrics", *SCORES, *Mark._fields, *Method._fields)
    query = select(*runs.c[names]).where(runs.c.sweep_id == sweep_id).order_by(runs.c.id)
    options_in, found = cache(json.loads), []
    for state, outcome, metrics, *rest in connection.execute(query):
        scores = dict(zip(SCORES, rest, strict=False)) | json.loads(metrics or "{}")
        mark = rest[len(SCORES) : -len(Method._fields)]
        (*method, options) = rest[-len(Method._fields) :]
        loss = scores["final_loss"]
        diverged = (loss is None or loss > threshold) if threshold else outcome == Outcome.DIVERGED
        tried = Method._make((*method, options_in(options)))
        found.append(Ended(Mark._make(mark), tried, state == RunState.DONE, diverged, scores))
    return found
