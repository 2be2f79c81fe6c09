"""Accepts a sweep, which appears whole or not at all, and the later rounds of its search."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol

from sqlalchemy import Connection, exc, func, insert, select, update

from optsweep_core.domain.errors import Conflict, Invalid, Unavailable
from optsweep_core.domain.runs.scheduling import Lane
from optsweep_core.domain.specs.factors import SHARED_FACTORS
from optsweep_core.domain.specs.grid import (
    MOST_LEVELS,
    Mark,
    Method,
    ModelChoice,
    Variant,
    varied_names,
)
from optsweep_core.domain.values import Scalar
from optsweep_core.planning.disk import ROW_BYTES
from optsweep_core.planning.lanes import Round
from optsweep_core.planning.spec import Spec
from optsweep_core.storage import control
from optsweep_core.storage.database import Database, Now
from optsweep_core.storage.faults import OUTAGE
from optsweep_core.storage.tables import (
    ARRIVING,
    IS_LISTED,
    LISTED,
    OPEN,
    SEALED,
    dataset_uses,
    datasets,
    definitions,
    runs,
    sweeps,
    variants,
)
from optsweep_core.storage.variants import read_variants
from optsweep_core.version import code_version

COLUMNS = (
    *("sweep_id", "ordinal", "problem_end", "lane"),
    *(*SHARED_FACTORS, *ModelChoice._fields, "method_number", *Mark._fields, *Method._fields),
)


class Described(Protocol):
    """Some runs, such as a `Grid`."""

    def factor_levels(self) -> dict[str, tuple[Scalar, ...]]: ...

    def variants(self) -> list[Variant]: ...


def sweep_with_key(db: Database, owner: str, key: str) -> Any:
    """The row and the spec of this owner's sweep with this idempotency key, or None."""
    query = select(sweeps, definitions.c.spec).join(definitions).where(sweeps.c.owner == owner)
    with db.connect() as connection:
        return connection.execute(query.where(sweeps.c.idempotency_key == key)).first()


def find_repeat(db: Database, owner: str, key: str, spec: Spec) -> int | None:
    """The sweep that this owner has already submitted under this idempotency key."""
    if (earlier := sweep_with_key(db, owner, key)) is None:
        return None
    if not spec.means(earlier.spec):
        cause = f"it was used for sweep {earlier.id}, with another spec"
        raise Invalid(cause, field="Idempotency-Key", fix="Use a new key for a new sweep")
    return int(earlier.id)


def accept(
    db: Database,
    spec: Spec,
    first: Round,
    *,
    owner: str,
    dataset_ids: Mapping[str, str],
    key: str | None = None,
) -> int:
    """Runs go in by chunks, so that a large sweep never blocks a lease's renewal."""
    definition = {
        "controls": spec.controls.model_dump(),
        "spec": spec.document,
        "plugins": [info.model_dump(mode="json") for info in spec.plugins],
    }
    db.require_room(first.total * ROW_BYTES)
    admission = OPEN if spec.search.adaptive else SEALED
    with db.transaction() as connection:
        sweep_id = create_hidden(
            connection, definition, dataset_ids, owner=owner, total=first.total, admission=admission
        )
        describe_runs(connection, sweep_id, first.grids, first.lanes)

    def add(connection: Connection, chunk: list[tuple[Any, ...]]) -> None:
        db.insert_rows(connection, runs, COLUMNS, chunk)

    if fill(db, sweep_id, first.total, _row_chunks(sweep_id, first, 0), add, key):
        return sweep_id
    return find_repeat(db, owner, key or "", spec) or sweep_id


def fill[T](
    db: Database,
    sweep_id: int,
    total: int,
    chunks: Iterable[list[T]],
    add: Callable[[Connection, list[T]], None],
    key: str | None,
) -> bool:
    """Add a hidden sweep's runs, and list it with the last of them.

    False if the same request arrived twice at once, and the other one took the idempotency key.
    """
    arriving = update(sweeps).where(sweeps.c.id == sweep_id, sweeps.c.visibility == ARRIVING)
    try:
        for chunk in chunks:
            db.require_room(len(chunk) * ROW_BYTES)
            total -= len(chunk)
            reveal = {} if total else {"visibility": LISTED, "idempotency_key": key}
            with db.transaction() as connection:
                if not connection.execute(arriving.values(touched_at=Now(), **reveal)).rowcount:
                    raise Unavailable("The submission stalled", fix="Submit it again")
                add(connection, chunk)
    except OUTAGE:
        with suppress(*OUTAGE):  # Or its rows would hold the disk until they are stale.
            control.delete(db, sweep_id)
        raise
    except exc.IntegrityError:
        control.delete(db, sweep_id)
        if key is None:
            raise
        return False
    return True


def add_round(db: Database, sweep_id: int, revision: int, added: Round) -> bool:
    """Add these runs to an open sweep, all or none. An empty round seals the sweep.

    `revision` is the sweep's when the round was chosen. If anything has happened since, as when
    another server added the same round, this does nothing and returns False.
    """
    unchanged = update(sweeps).where(
        sweeps.c.id == sweep_id,
        IS_LISTED,
        sweeps.c.admission == OPEN,
        sweeps.c.revision == revision,
    )
    grown = unchanged.values(
        total=sweeps.c.total + added.total, admission=OPEN if added.total else SEALED
    )
    with db.transaction() as connection:
        if (total := connection.scalar(grown.returning(sweeps.c.total))) is None:
            return False
        describe_runs(connection, sweep_id, added.grids, added.lanes)
        for chunk in _row_chunks(sweep_id, added, total - added.total):
            db.insert_rows(connection, runs, COLUMNS, chunk)
        control.tally(connection, sweep_id)
    return True


def create_hidden(
    connection: Connection,
    definition: Mapping[str, Any],
    dataset_ids: Mapping[str, str],
    **fields: Any,
) -> int:
    """A sweep with these fields, and with no runs yet."""
    usual = {"code_version": code_version(), "created_at": Now(), "touched_at": Now()}
    hidden = insert(sweeps).values(visibility=ARRIVING, **usual | fields)
    sweep_id: int = connection.execute(hidden.returning(sweeps.c.id)).scalar_one()
    empty: dict[str, Any] = {"varied": [], "lanes": [], "levels": {}}
    connection.execute(insert(definitions).values(sweep_id=sweep_id, **definition, **empty))
    for reference, dataset_id in dataset_ids.items():
        named = select(datasets.c.name).where(datasets.c.id == dataset_id)
        if connection.scalar(named.with_for_update(read=True)) is None:
            raise Conflict(f"{reference!r} has just been deleted", field="dataset")
        use = {"sweep_id": sweep_id, "reference": reference, "dataset_id": dataset_id}
        connection.execute(insert(dataset_uses), use)
    return sweep_id


def describe_runs(
    connection: Connection, sweep_id: int, grids: Iterable[Described], lanes: Sequence[Lane]
) -> None:
    """Bring the sweep's levels, variants and lanes up to date with these runs."""
    own = definitions.c.sweep_id == sweep_id
    levels = connection.execute(select(definitions.c.levels).where(own)).scalar_one()
    known = read_variants(connection, sweep_id)
    seen, new = {(one.factor, one.label, *one.options.items()) for one in known}, []
    for grid in grids:
        for name, values in grid.factor_levels().items():
            if len(kept := levels.setdefault(name, [])) < MOST_LEVELS:
                kept += [one for one in values[:MOST_LEVELS] if one not in kept][
                    : MOST_LEVELS - len(kept)
                ]
        for one in grid.variants():
            if (key := (one.factor, one.label, *one.options.items())) not in seen:
                seen.add(key)
                new.append(one)

    if new:
        last = select(func.max(variants.c.position)).where(variants.c.sweep_id == sweep_id)
        rows = [
            one._asdict() | {"position": position, "options": json.dumps(one.options)}
            for position, one in enumerate(new, (connection.scalar(last) or 0) + 1)
        ]
        connection.execute(insert(variants).values(sweep_id=sweep_id), rows)
    varied = varied_names(levels, [*known, *new])
    changed = update(definitions).where(own)
    connection.execute(changed.values(levels=levels, varied=varied, lanes=lanes))


def _row_chunks(sweep_id: int, added: Round, first_ordinal: int) -> Iterator[list[tuple[Any, ...]]]:
    rows = _rows(sweep_id, added, first_ordinal)
    return map(list, itertools.batched(rows, control.CHUNK, strict=False))


def _rows(sweep_id: int, added: Round, ordinal: int) -> Iterator[tuple[Any, ...]]:
    for number, grid in enumerate(added.grids):
        labelled = {method.optimizer: method.optimizer_options for method in grid.methods}
        options = {label: json.dumps(values) for label, values in labelled.items()}
        # A method's number is the ordinal of its first run in this grid, which no other grid has.
        marks = grid.marks or [Mark()] * len(grid.methods)
        methods = [
            (first, mark.phase.value, *mark[1:], *method[:-1], options[method.optimizer])
            for first, (method, mark) in enumerate(zip(grid.methods, marks, strict=True), ordinal)
        ]
        models = [(*model[:-1], json.dumps(model.model_options)) for model in grid.models]
        for shared in grid.shared_points():
            for model, lanes in zip(models, added.lanes_of(number, shared), strict=True):
                problem, end = (*shared.values(), *model), ordinal + len(methods)
                for method, lane in zip(methods, lanes, strict=True):
                    yield (sweep_id, ordinal, end, lane, *problem, *method)
                    ordinal += 1
