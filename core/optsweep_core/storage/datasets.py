"""Data sets live in SQL, in chunks, so that workers need no shared disk."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import exc, insert, select, tuple_, update

from optsweep_core.datasets.sparse import from_stored, stored_words
from optsweep_core.domain.errors import Conflict, NotFound, Unavailable, nearest, shown
from optsweep_core.domain.service.datasets import Dataset, DatasetInfo, DatasetPage
from optsweep_core.storage.database import Database, Now
from optsweep_core.storage.tables import dataset_chunks, dataset_uses, datasets

CURSOR_PATTERN = r"^[0-9]{1,12}\.[0-9]{1,17}-ds_[0-9a-f]{1,32}$"
CHUNK_BYTES = 4 * 2**20
NAMED = datasets.c.name.is_not(None)


def store(db: Database, dataset: Dataset, table: NDArray[np.float64]) -> bool:
    """Keep `table`: [X y] in C order, or the stored form of sparse data.

    The data set is hidden until it is whole.
    False if another has taken its name meanwhile. What was written is then left to `purge`.
    """
    content = np.ascontiguousarray(table, "<f8").data.cast("B")
    db.require_room(len(content))
    this = update(datasets).where(datasets.c.id == dataset.id, datasets.c.touched_at > 0)
    row = {"id": dataset.id, "digest": dataset.digest, "document": dataset.model_dump(mode="json")}
    with db.connect() as connection:
        connection.execute(insert(datasets).values(touched_at=Now(), **row))
    for position, start in enumerate(range(0, len(content), CHUNK_BYTES)):
        chunk = {"position": position, "content": bytes(content[start : start + CHUNK_BYTES])}
        with db.transaction() as connection:
            if not connection.execute(this.values(touched_at=Now())).rowcount:
                raise Unavailable("The upload stalled", fix="Upload it again")
            connection.execute(insert(dataset_chunks), {"dataset_id": dataset.id, **chunk})
    with db.connect() as connection:
        try:
            if not connection.execute(this.values(name=dataset.name)).rowcount:
                raise Unavailable("The upload stalled", fix="Upload it again")
        except exc.IntegrityError:
            return False
    return True


def page(db: Database, limit: int, cursor: str | None = None) -> DatasetPage:
    """Newest first. A cursor is the last item's time and id, so it outlives that item."""
    query = select(datasets.c.touched_at, datasets.c.document).where(NAMED)
    if cursor:
        time, _, last_id = cursor.partition("-")
        query = query.where(tuple_(datasets.c.touched_at, datasets.c.id) < (float(time), last_id))
    query = query.order_by(datasets.c.touched_at.desc(), datasets.c.id.desc()).limit(limit + 1)
    with db.connect() as connection:
        rows = [(at, DatasetInfo.model_validate(each)) for at, each in connection.execute(query)]
    following = f"{rows[-2][0]!r}-{rows[-2][1].id}" if len(rows) > limit else None
    return DatasetPage(items=[dataset for _, dataset in rows[:limit]], next=following)


def find(db: Database, reference: str) -> Dataset | None:
    """By id or by name."""
    matches = (datasets.c.id == reference) | (datasets.c.name == reference)
    with db.connect() as connection:
        document = connection.scalar(select(datasets.c.document).where(NAMED, matches))
    return Dataset.model_validate(document) if document else None


def get(db: Database, reference: str) -> Dataset:
    if dataset := find(db, reference):
        return dataset
    with db.connect() as connection:
        names = connection.scalars(select(datasets.c.name).where(NAMED)).all()
    fix = nearest(reference, names) if names else "Upload it first"
    raise NotFound(f"There is no data set {shown(reference)}", fix=fix)


def used_by(db: Database, sweep_id: int) -> list[tuple[str, str]]:
    """The id and the name of each data set of a sweep."""
    query = (
        select(*datasets.c["id", "name"]).join(dataset_uses).distinct().order_by(datasets.c.name)
    )
    with db.connect() as connection:
        return [
            (row.id, row.name)
            for row in connection.execute(query.where(dataset_uses.c.sweep_id == sweep_id))
        ]


def delete(db: Database, dataset_id: str) -> None:
    db.tend_disk()
    users = select(dataset_uses.c.sweep_id).where(dataset_uses.c.dataset_id == dataset_id)
    this = datasets.c.id == dataset_id
    with db.transaction() as connection:
        # The lock makes a submission that names this data set come wholly before or after.
        connection.execute(select(datasets.c.id).where(this).with_for_update())
        if sweep_ids := connection.scalars(users.distinct().limit(10)).all():
            cause = f"The data set is used by sweep {', '.join(map(str, sorted(sweep_ids)))}"
            raise Conflict(cause, fix="Delete those sweeps first")
        connection.execute(update(datasets).where(this).values(name=None, touched_at=0))


def purge(db: Database, stalled_seconds: float) -> bool:
    """Free some of a deleted data set, or of one whose upload died. False if none is left."""
    doomed = ~NAMED & (datasets.c.touched_at < Now() - stalled_seconds)
    with db.connect() as connection:
        dataset_id = connection.scalar(select(datasets.c.id).where(doomed).limit(1))
        if dataset_id is None:
            return False
        this = datasets.c.id == dataset_id
        if connection.execute(update(datasets).where(this, doomed).values(touched_at=0)).rowcount:
            own = dataset_chunks.c.dataset_id == dataset_id
            some = dataset_chunks.c.position.in_(
                select(dataset_chunks.c.position).where(own).limit(4)
            )
            if not connection.execute(dataset_chunks.delete().where(own, some)).rowcount:
                connection.execute(datasets.delete().where(this))
    return True


def chunks(db: Database, dataset_id: str) -> Iterator[bytes]:
    query = select(dataset_chunks.c.content).where(dataset_chunks.c.dataset_id == dataset_id)
    position = 0
    while True:
        with db.connect() as connection:
            content = connection.scalar(query.where(dataset_chunks.c.position == position))
        if content is None:
            return
        yield content
        position += 1


def load(db: Database, digest: str) -> Any:
    """The table [X y] with this digest. It reads a copy that is in use, which cannot be deleted."""
    in_use = select(dataset_uses).where(dataset_uses.c.dataset_id == datasets.c.id).exists()
    query = select(datasets.c.document).where(NAMED, datasets.c.digest == digest)
    query = query.order_by(in_use.desc())
    with db.connect() as connection:
        dataset = Dataset.model_validate(connection.execute(query.limit(1)).scalar_one())
    return read_table(db, dataset)


def read_table(db: Database, dataset: Dataset) -> Any:
    """[X y] as an array, or as a `scipy.sparse.csr_array` if the data set is sparse."""
    n, d, entries = dataset.n_samples, dataset.n_features, dataset.n_entries
    table = np.empty((n, d + 1) if entries is None else stored_words(n, entries), "<f8")
    content, filled = table.data.cast("B"), 0
    for chunk in chunks(db, dataset.id):
        content[filled : filled + len(chunk)] = chunk
        filled += len(chunk)
    if filled != table.nbytes:
        raise NotFound(f"The data set {dataset.name!r} was deleted while it was read")
    return table if entries is None else from_stored(table, n, d, entries)
