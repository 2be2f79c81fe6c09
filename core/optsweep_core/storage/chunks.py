"""Walks a sweep's runs in bounded pieces."""

from collections.abc import Iterator

from sqlalchemy import ColumnElement, Connection, select

from optsweep_core.storage.tables import runs


def chunks(connection: Connection, sweep_id: int, size: int) -> Iterator[ColumnElement[bool]]:
    """At least one condition. Together they cover the sweep's runs in order, each run once."""
    after = 0
    while True:
        rest = (runs.c.sweep_id == sweep_id) & (runs.c.id > after)
        ids = select(runs.c.id).where(rest).order_by(runs.c.id)
        if (last := connection.scalar(ids.offset(size - 1).limit(1))) is None:
            yield rest
            return
        yield rest & (runs.c.id <= last)
        after = last
