"""The runs of one sweep that pass some filters, as pages, columns or traces."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sqlalchemy import (
    ColumnElement,
    Connection,
    and_,
    func,
    or_,
    select,
)

from optsweep_core.domain.errors import Invalid, NotFound, nearest, shown
from optsweep_core.domain.factors import Controls
from optsweep_core.domain.fields import Scalar, squeezed, value_text
from optsweep_core.domain.filters import OPTION, Filters
from optsweep_core.domain.replies import Counts
from optsweep_core.domain.runs import TRACE_COLUMNS, Run, RunDetail, RunPage, RunState
from optsweep_core.storage import sweeps as sweep_store
from optsweep_core.storage.chunks import chunks
from optsweep_core.storage.database import Database
from optsweep_core.storage.tables import IS_LISTED, definitions, runs, sweeps, traces

RUN_NAMES = tuple(Run.model_fields)
FRAME_TYPES: dict[Any, Any] = {bool: pl.Boolean, float: pl.Float64, int: pl.Int64, str: pl.String}
BATCH = 10_000


def get_run(db: Database, run_id: int) -> RunDetail:
    query = select(*runs.c[RUN_NAMES], traces).select_from(runs.join(sweeps).outerjoin(traces))
    with db.connect() as connection:
        row = connection.execute(query.where(runs.c.id == run_id, IS_LISTED)).mappings().first()
    if row is None:
        raise NotFound(f"There is no run {run_id}", fix="List a sweep's runs to find its id")
    trace = None
    if row["points"] is not None:
        points = _points(row["points"])
        columns = np.where(np.isfinite(points), points, np.array(None)).T.tolist()
        trace = dict(zip(TRACE_COLUMNS, columns, strict=True))
    return RunDetail.model_validate({**_fields(row), "trace": trace})


def _points(content: bytes) -> NDArray[np.float64]:
    return np.frombuffer(content, "<f8").reshape(-1, len(TRACE_COLUMNS))


def _fields(row: Any) -> dict[str, Any]:
    return {**row, "optimizer_options": json.loads(row["optimizer_options"])}


class Selection:
    """On a snapshot's connection, everything that it gives describes one moment."""

    def __init__(self, connection: Connection, sweep_id: int, filters: Filters) -> None:
        self.connection, self.filters = connection, filters
        self.sweep = sweep_store.read(connection, sweep_id)
        self.name, self.varied = self.sweep.name, self.sweep.varied
        self._conditions = [self._condition(name, values) for name, values in filters.items()]
        self._where = and_(runs.c.sweep_id == sweep_id, *self._conditions)
        self._done: pl.DataFrame | None = None
        """The done runs' ordinals, once they are known, with the columns that were last read."""
        if not filters and self.sweep.counts.done == self.sweep.total:
            self._done = pl.select(ordinal=pl.int_range(self.sweep.total))

    @cached_property
    def controls(self) -> Controls:
        return Controls.model_validate(self._definition("controls"))

    @cached_property
    def counts(self) -> Counts:
        if not self._conditions:
            return self.sweep.counts
        # One pass, where a GROUP BY would also sort.
        counts = [func.count().filter(runs.c.state == s).label(s.value) for s in RunState]
        found = self.connection.execute(select(*counts).where(self._where)).mappings().one()
        return Counts.model_validate(dict(found))

    @cached_property
    def variants(self) -> dict[str, dict[str, Scalar]]:
        """The name and options behind each label. The first problem's runs have them all."""
        query = select(runs.c.optimizer, runs.c.optimizer_name, runs.c.optimizer_options)
        first = query.where(runs.c.sweep_id == self.sweep.id).order_by(runs.c.id)
        rows = self.connection.execute(first.limit(self._definition("runs_per_problem")))
        return {
            label: {**json.loads(options), "name": name}
            for label, name, options in dict.fromkeys(rows)
        }

    @property
    def optimizers(self) -> list[str]:
        return list(self.variants)

    @property
    def option_columns(self) -> list[str]:
        names = (name for options in self.variants.values() for name in options if name != "name")
        return [OPTION + name for name in dict.fromkeys(names)]

    def levels(self, name: str, most: int) -> list[Scalar]:
        """Some of the values that a factor or an option takes, in the sweep's order."""
        if name.startswith(OPTION):
            return list(dict.fromkeys(self._option_values(name).values()))[:most]
        return list(dict.fromkeys(self._layout[name][1]))[:most]

    def page(self, limit: int, cursor: int | None, sort: str | None = None) -> RunPage:
        """The cursor is a run's id, or under a sort such as `-final_loss`, an offset."""
        query = select(*runs.c[RUN_NAMES]).where(self._where).limit(limit + 1)
        if sort is None:
            query = query.where(runs.c.id > (cursor or 0))
        elif (name := sort.removeprefix("-")) in RUN_NAMES:
            order = runs.c[name].desc() if sort.startswith("-") else runs.c[name].asc()
            query = query.order_by(order.nulls_last()).offset(cursor)
        else:
            raise Invalid("a run has no such field", field="sort", fix=nearest(name, RUN_NAMES))
        rows = self.connection.execute(query.order_by(runs.c.id)).mappings().all()
        items = [Run.model_validate(_fields(row)) for row in rows[:limit]]
        if len(rows) <= limit:
            return RunPage(items=items, next=None)
        return RunPage(items=items, next=str((cursor or 0) + limit if sort else items[-1].id))

    def frame(self, columns: Sequence[str]) -> pl.DataFrame:
        """These columns of the done runs. Factors alone seldom need a pass over the runs."""
        fetched = self._fetched(columns)
        if fetched or self._done is None:
            batches = self._read(["ordinal", *fetched], runs.c.state == RunState.DONE)
            self._done = pl.concat(batches, rechunk=True)
        return self._with_factors(self._done, columns)

    def export(self) -> Iterator[pl.DataFrame]:
        """Every field of every run, in batches, with a column for each option."""
        columns = [name for name in RUN_NAMES if name != "optimizer_options"]
        at = columns.index("optimizer_name") + 1
        finished = (pl.col("finished_at") * 1000).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
        columns[at:at] = self.option_columns
        for batch in self._read(["ordinal", *self._fetched(columns)]):
            yield self._with_factors(batch, columns).with_columns(finished)

    def traces(self) -> Iterator[tuple[int, NDArray[np.float64]]]:
        query = select(runs.c.id, traces.c.points).join(traces)
        for rows in self._batches(query, BATCH // 20):
            for run_id, content in rows:
                yield run_id, _points(content)

    def _batches(self, query: Any, size: int) -> Iterator[Sequence[Any]]:
        """Plain tuples, straight from the driver."""
        ordered = query.where(*self._conditions).order_by(runs.c.id)
        for chunk in chunks(self.connection, self.sweep.id, size):
            with self.connection.execute(ordered.where(chunk)) as result:
                yield result.cursor.fetchall()

    def _fetched(self, columns: Sequence[str]) -> list[str]:
        """Each value that the driver makes costs a microsecond, so factors are not fetched."""
        stored = (name for name in dict.fromkeys(columns) if not name.startswith(OPTION))
        return [name for name in stored if name not in self._layout]

    def _read(self, names: list[str], *where: Any) -> Iterator[pl.DataFrame]:
        for rows in self._batches(select(*runs.c[tuple(names)]).where(*where), BATCH):
            yield pl.DataFrame(
                [_series(name, [row[i] for row in rows]) for i, name in enumerate(names)]
            )

    def _with_factors(self, fetched: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
        """The wanted columns. Factors and options follow from each run's ordinal."""
        wanted = list(dict.fromkeys(columns))
        stored = dict.fromkeys("optimizer" if name.startswith(OPTION) else name for name in wanted)
        factors = [self._factor_column(name) for name in stored if name in self._layout]
        outputs = [self._option_column(n) if n.startswith(OPTION) else pl.col(n) for n in wanted]
        return fetched.with_columns(factors).select(outputs)

    def _factor_column(self, name: str) -> pl.Expr:
        stride, values = self._layout[name]
        return pl.lit(_series(name, values)).gather(pl.col("ordinal") // stride % len(values))

    @cached_property
    def _layout(self) -> Any:
        return self._definition("layout")

    def _definition(self, name: str) -> Any:
        own = definitions.c.sweep_id == self.sweep.id
        return self.connection.scalar(select(definitions.c[name]).where(own))

    def _option_values(self, column: str) -> dict[str, Scalar]:
        name = column.removeprefix(OPTION)
        values = {label: found[name] for label, found in self.variants.items() if name in found}
        if not values:
            fix = nearest(column, [f"{OPTION}name", *self.option_columns])
            raise Invalid("no optimizer of this sweep has that option", field=column[:60], fix=fix)
        return values

    def _option_column(self, column: str) -> pl.Expr:
        values = self._option_values(column)
        given = {label: value for label, value in values.items() if value is not None}
        numeric = all(type(value) in (int, float) for value in given.values())
        cells = {label: float(v) if numeric else value_text(v) for label, v in given.items()}
        kind = pl.Float64 if numeric else pl.String
        if not cells:
            return pl.repeat(None, pl.len(), dtype=kind).alias(column)
        label = pl.col("optimizer")
        return label.replace_strict(cells, default=None, return_dtype=kind).alias(column)

    def _condition(self, name: str, values: list[Scalar]) -> ColumnElement[bool]:
        if name == "optimizer":
            return runs.c.optimizer.in_([m for value in values for m in self._labels(str(value))])
        if name.startswith(OPTION):
            options = self._option_values(name)
            return runs.c.optimizer.in_([label for label in options if options[label] in values])
        among = runs.c[name].in_([value for value in values if value is not None])
        return or_(among, runs.c[name].is_(None)) if None in values else among

    def _labels(self, wanted: str) -> list[str]:
        """A label picks itself. A name that is no label here picks all its variants."""
        if wanted in self.variants:
            return [wanted]
        key = squeezed(wanted)
        labels = [label for label in self.variants if squeezed(label) == key]
        named = [k for k, found in self.variants.items() if squeezed(str(found["name"])) == key]
        if not labels and not named:
            cause = f"this sweep has no {shown(wanted)}"
            raise Invalid(cause, field="optimizer", fix=nearest(wanted, self.variants))
        return labels or named


def _series(name: str, values: list[Any]) -> pl.Series:
    kind = FRAME_TYPES[runs.c[name].type.python_type]
    # SQLite gives truth values as numbers.
    return pl.Series(name, values, kind, strict=kind != pl.Boolean)
