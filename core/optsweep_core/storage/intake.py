"""Accepts a sweep: it appears whole or not at all."""

import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sqlalchemy import exc, insert, select, update

from optsweep_core.domain.errors import Conflict, Invalid, Unavailable
from optsweep_core.domain.factors import PROBLEM_FACTORS
from optsweep_core.domain.grid import Grid, Method
from optsweep_core.domain.scheduling import Lane
from optsweep_core.domain.spec import Spec
from optsweep_core.storage import control
from optsweep_core.storage.database import Database, Now
from optsweep_core.storage.tables import (
    ARRIVING,
    LISTED,
    dataset_uses,
    datasets,
    definitions,
    runs,
    sweeps,
)
from optsweep_core.version import code_version

COLUMNS = ("sweep_id", "ordinal", "lane", *PROBLEM_FACTORS, *Method._fields)

LanesOf = Callable[[dict[str, Any]], list[int]]
"""Gives, for one problem, the lane of its run under each of the grid's methods."""


def find_repeat(db: Database, owner: str, key: str, spec: Spec) -> int | None:
    """The sweep that this owner has already submitted under this idempotency key."""
    query = select(sweeps.c.id, *definitions.c["controls", "layout"]).join(definitions)
    with db.connect() as connection:
        earlier = connection.execute(
            query.where(sweeps.c.owner == owner, sweeps.c.idempotency_key == key)
        ).first()
    if earlier is None:
        return None
    # The same runs are the same spec, however it was spelled when it was stored.
    meaning = json.loads(json.dumps([spec.controls.model_dump(), spec.grid.layout()]))
    if [earlier.controls, earlier.layout] != meaning:
        cause = f"it was used for sweep {earlier.id}, with another spec"
        raise Invalid(cause, field="Idempotency-Key", fix="Use a new key for a new sweep")
    return int(earlier.id)


def accept(
    db: Database,
    spec: Spec,
    *,
    owner: str,
    lanes: list[Lane],
    lanes_of: LanesOf,
    dataset_ids: Mapping[str, str],
    key: str | None = None,
) -> int:
    """Runs go in by chunks, so that a large sweep never blocks a lease's renewal."""
    sweep_id = _open(db, spec, owner, lanes, dataset_ids)
    arriving = update(sweeps).where(sweeps.c.id == sweep_id, sweeps.c.visibility == ARRIVING)
    rows, left = _rows(sweep_id, spec.grid, lanes_of), spec.grid.total
    try:
        while chunk := list(itertools.islice(rows, control.CHUNK)):
            left -= len(chunk)
            reveal = {} if left else {"visibility": LISTED, "idempotency_key": key}
            with db.transaction() as connection:
                if not connection.execute(arriving.values(touched_at=Now(), **reveal)).rowcount:
                    raise Unavailable("The submission stalled", fix="Submit it again")
                db.insert_rows(connection, runs, COLUMNS, chunk)
    except exc.IntegrityError:
        # The same request arrived twice at once, and the other one won.
        control.delete(db, sweep_id)
        if key is None or (winner := find_repeat(db, owner, key, spec)) is None:
            raise
        return winner
    return sweep_id


def _open(
    db: Database, spec: Spec, owner: str, lanes: list[Lane], dataset_ids: Mapping[str, str]
) -> int:
    hidden = insert(sweeps).values(
        owner=owner,
        visibility=ARRIVING,
        code_version=code_version(),
        total=spec.grid.total,
        created_at=Now(),
        touched_at=Now(),
    )
    definition = {
        "controls": spec.controls.model_dump(),
        "varied": spec.grid.varied(),
        "lanes": lanes,
        "runs_per_problem": len(spec.grid.methods),
        "spec": spec.document,
        "layout": spec.grid.layout(),
    }
    with db.transaction() as connection:
        sweep_id: int = connection.execute(hidden.returning(sweeps.c.id)).scalar_one()
        connection.execute(insert(definitions), {"sweep_id": sweep_id, **definition})
        for reference, dataset_id in dataset_ids.items():
            named = select(datasets.c.name).where(datasets.c.id == dataset_id)
            if connection.scalar(named.with_for_update(read=True)) is None:
                raise Conflict(f"{reference!r} has just been deleted", field="dataset")
            use = {"sweep_id": sweep_id, "reference": reference, "dataset_id": dataset_id}
            connection.execute(insert(dataset_uses), use)
    return sweep_id


def _rows(sweep_id: int, grid: Grid, lanes_of: LanesOf) -> Iterator[tuple[Any, ...]]:
    variants = {method.optimizer: method.optimizer_options for method in grid.methods}
    options = {label: json.dumps(values) for label, values in variants.items()}
    methods = [(*method[:-1], options[method.optimizer]) for method in grid.methods]
    ordinals = itertools.count()
    for problem in grid.problems():
        values = [problem[name] for name in PROBLEM_FACTORS]
        for method, lane in zip(methods, lanes_of(problem), strict=True):
            yield (sweep_id, next(ordinals), lane, *values, *method)
