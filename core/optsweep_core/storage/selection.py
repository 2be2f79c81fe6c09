"""The runs of one sweep that pass some filters, as pages, columns or traces."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import polars as pl
from sqlalchemy import ColumnElement, Connection, and_, asc, desc, false, func, or_, select, true

from optsweep_core.domain.errors import Invalid, nearest
from optsweep_core.domain.runs.filters import Filters, is_option
from optsweep_core.domain.runs.records import (
    PLUGIN_ROLES,
    Outcome,
    Run,
    RunPage,
    RunState,
    StopReason,
)
from optsweep_core.domain.runs.rules import GROWTH, rule_in_force, threshold_of
from optsweep_core.domain.service.replies import Counts
from optsweep_core.domain.specs.factors import COMPONENT_FACTORS, Controls
from optsweep_core.domain.values import Scalar
from optsweep_core.linalg.arrays import Array
from optsweep_core.planning.spec import Spec
from optsweep_core.search import SEARCHES
from optsweep_core.storage import sweeps as sweep_store
from optsweep_core.storage.chunks import chunks
from optsweep_core.storage.columns import RUNS_AT_ONCE, among, extend, frame_type, read_columns
from optsweep_core.storage.encoding import decode_fields, decode_trace
from optsweep_core.storage.searches import stored_spec
from optsweep_core.storage.tables import (
    dataset_uses,
    datasets,
    definitions,
    runs,
    traces,
)
from optsweep_core.storage.variants import Variants, read_variants

RUN_NAMES = tuple(Run.model_fields)
TRACES_AT_ONCE = 500
OVERFLOWING = (
    "final_loss",
    "relative_gap",
    "final_gradient_norm",
    "mean_gradient_norm",
    "oscillation",
    "parameter_error",
)


class Selection:
    """On a snapshot's connection, everything that it gives describes one moment."""

    def __init__(
        self,
        connection: Connection,
        sweep_id: int,
        filters: Filters,
        rule: str | None = None,
        only: Sequence[int] | None = None,
    ) -> None:
        """`rule` is for the filter `diverged`. With `only`, no other run's id passes."""
        self.connection, self.filters, self._asked_rule = connection, filters, rule
        self.sweep = sweep_store.read(connection, sweep_id)
        self.id = sweep_id
        self.name, self.varied, self.sealed = self.sweep.name, self.sweep.varied, self.sweep.sealed
        self._conditions = [self._condition(name, values) for name, values in filters.items()]
        self._conditions += [] if only is None else [among("id", only)]
        self._where = and_(runs.c.sweep_id == sweep_id, *self._conditions)
        self._done = pl.DataFrame()
        """The stored columns of the done runs that have been read so far."""

    @cached_property
    def controls(self) -> Controls:
        return Controls.model_validate(self._definition("controls"))

    @property
    def rule(self) -> str:
        return rule_in_force(self._asked_rule, self.controls)

    @cached_property
    def counts(self) -> Counts:
        if not self._conditions:
            return self.sweep.counts
        # One pass, where a GROUP BY would also sort.
        counts = [func.count().filter(runs.c.state == s).label(s.value) for s in RunState]
        found = self.connection.execute(select(*counts).where(self._where)).mappings().one()
        return Counts.model_validate(dict(found))

    @cached_property
    def tunings(self) -> list[Spec]:
        """Its own spec, if that has a tuning search."""
        search = SEARCHES.get(self.sweep.search)
        return [stored_spec(self.connection, self.sweep)] if search and search.takes_spaces else []

    @cached_property
    def digests(self) -> dict[tuple[str, str], str]:
        used = select(dataset_uses.c.reference, datasets.c.digest).join(datasets)
        found = self.connection.execute(used.where(dataset_uses.c.sweep_id == self.id))
        digests = {("dataset", name): digest for name, digest in found}
        first = select(traces.c.versions).join(runs).where(runs.c.sweep_id == self.id).limit(1)
        for factor, role in PLUGIN_ROLES.items():
            for name in set(self._variants.values(f"{factor}.name")[1].values()):
                versions = self.connection.scalar(first.where(runs.c[f"{factor}_name"] == name))
                digests[factor, str(name)] = (versions or {}).get(role)
        return digests

    @property
    def optimizers(self) -> list[str]:
        return self._variants.labels("optimizer")

    @property
    def option_columns(self) -> list[str]:
        return [
            name for factor in COMPONENT_FACTORS for name in self._variants.option_columns(factor)
        ]

    @cached_property
    def metric_names(self) -> list[str]:
        """The further metrics that the sweep asks for, and any others that its runs hold."""
        query = select(traces.c.column_names, func.min(runs.c.metrics)).join(runs)
        having = query.where(runs.c.sweep_id == self.sweep.id, runs.c.metrics.is_not(None))
        kinds = self.connection.execute(having.group_by(traces.c.column_names))
        stored = {name for _, metrics in kinds for name in json.loads(metrics)}
        return sorted({*self.controls.record, *stored})

    def levels(self, name: str, most: int) -> list[Scalar]:
        """Some of the values that a factor or an option takes, in the sweep's order."""
        if name == "optimizer" and self._entries:
            return list[Scalar](self._entries)[:most]
        values = self._variants.values(name)[1].values() if is_option(name) else self._levels[name]
        return list(dict.fromkeys(values))[:most]

    def page(self, limit: int, cursor: int | None, sort: str | None = None) -> RunPage:
        """The cursor is a run's id, or under a sort such as `-final_loss`, an offset."""
        query = select(*runs.c[RUN_NAMES]).where(self._where).limit(limit + 1)
        if sort is None:
            query = query.where(runs.c.id > (cursor or 0))
        else:
            query = query.order_by(*_order(sort)).offset(cursor)
        rows = self.connection.execute(query.order_by(runs.c.id)).mappings().all()
        items = [Run.model_validate(decode_fields(row)) for row in rows[:limit]]
        if len(rows) <= limit:
            return RunPage(items=items, next=None)
        return RunPage(items=items, next=str((cursor or 0) + limit if sort else items[-1].id))

    def frame(self, columns: Sequence[str]) -> pl.DataFrame:
        """These columns of the done runs. A stored column is read once."""

        def read_all(names: Sequence[str]) -> pl.DataFrame:
            where = *self._conditions, runs.c.state == RunState.DONE
            parts = [read_columns(self.connection, names, part, *where) for part in self._parts]
            return pl.concat(parts, rechunk=True)

        self._done = extend(self.connection, self._done, self._to_fetch(columns), read_all)
        return self._derive(self._done, columns)

    def export(self, sort: str | None = None) -> Iterator[pl.DataFrame]:
        """Every field of every run, in batches, with a column for each option and metric."""
        spread = {
            f"{name}_options": self._variants.option_columns(name) for name in COMPONENT_FACTORS
        }
        spread["metrics"] = self.metric_names
        columns = [column for name in RUN_NAMES for column in spread.get(name, [name])]
        finished = (pl.col("finished_at") * 1000).cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
        for part, order in self._in_order(sort):

            def read_all(names: Sequence[str], part: Any = part) -> pl.DataFrame:
                return read_columns(self.connection, names, part, *self._conditions)

            batch = extend(self.connection, pl.DataFrame(), self._to_fetch(columns), read_all)
            batch = order.join(batch, "id", maintain_order="left") if order.width else batch
            yield self._derive(batch, columns).with_columns(finished)

    def traces(self, run_ids: Iterable[int]) -> Iterator[tuple[int, Array]]:
        query = select(*traces.c["run_id", "column_names", "points"])
        for some in itertools.batched(run_ids, TRACES_AT_ONCE, strict=False):
            with self.connection.execute(query.where(traces.c.run_id.in_(some))) as result:
                rows = result.cursor.fetchall()  # Plain tuples, straight from the driver.
            for run_id, names, points in rows:
                yield run_id, decode_trace(names, points)

    def _in_order(self, sort: str | None) -> Iterator[tuple[ColumnElement[bool], pl.DataFrame]]:
        """The condition of each batch. Under a sort, also its ids in their order."""
        ordered = select(runs.c.id).where(self._where).order_by(*_order(sort or "id"), runs.c.id)
        if not sort or not (ids := self.connection.scalars(ordered).all()):
            return ((part, pl.DataFrame()) for part in self._parts)
        batches = itertools.batched(ids, RUNS_AT_ONCE, strict=False)
        return ((among("id", some), pl.DataFrame({"id": some})) for some in batches)

    def _to_fetch(self, columns: Sequence[str]) -> list[str]:
        """The stored columns behind these, less any that is the same in every run."""

        def stored(name: str) -> str:
            if is_option(name):
                return self._variants.values(name)[0]
            return name if name in runs.c else "metrics"

        return [name for name in dict.fromkeys(map(stored, columns)) if name not in self._constants]

    def _derive(self, fetched: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
        def column(name: str) -> pl.Expr:
            if is_option(name):
                return self._variants.option_column(name)
            if name in runs.c:
                return pl.col(name)
            return (
                pl.col("metrics").str.json_decode(pl.Struct({name: pl.Float64})).struct.field(name)
            )

        constants = (pl.lit(v, frame_type(name)).alias(name) for name, v in self._constants.items())
        return fetched.with_columns(constants).select(map(column, dict.fromkeys(columns)))

    @cached_property
    def _parts(self) -> list[ColumnElement[bool]]:
        return list(chunks(self.connection, self.sweep.id, RUNS_AT_ONCE))

    @cached_property
    def _variants(self) -> Variants:
        return Variants(read_variants(self.connection, self.sweep.id))

    @cached_property
    def _levels(self) -> Any:
        return self._definition("levels")

    @cached_property
    def _constants(self) -> dict[str, Scalar]:
        return {name: values[0] for name, values in self._levels.items() if len(values) == 1}

    @cached_property
    def _entries(self) -> dict[str, str]:
        """In a tuning search: the name of each entry's optimizer, by the entry's label."""
        return {one.label: one.info.name for spec in self.tunings for one in spec.grid.spaces}

    def _definition(self, name: str) -> Any:
        own = definitions.c.sweep_id == self.sweep.id
        return self.connection.scalar(select(definitions.c[name]).where(own))

    def _condition(self, name: str, values: list[Scalar]) -> ColumnElement[bool]:
        if not values:
            return false()
        if name in ("diverged", "disputed"):
            grew = runs.c.outcome == Outcome.DIVERGED.value
            over = func.coalesce(runs.c.final_loss > threshold_of(self.controls), true())
            held = (grew != over) if name == "disputed" else grew if self.rule == GROWTH else over
            return and_(runs.c.outcome.is_not(None), held.in_([bool(one) for one in values]))
        if name == "optimizer" and self._entries:
            return or_(*map(self._in_entry, values))
        if name in COMPONENT_FACTORS or is_option(name):
            return self._variants.condition(name, values)
        listed = runs.c[name].in_([value for value in values if value is not None])
        return or_(listed, runs.c[name].is_(None)) if None in values else listed

    def _in_entry(self, wanted: Scalar) -> ColumnElement[bool]:
        if wanted in self._entries:
            return runs.c.entry == wanted
        if wanted in self._entries.values():
            return runs.c.optimizer_name == wanted
        return self._variants.condition("optimizer", [wanted])

    def refusal(self, name: str, value: Scalar) -> Invalid | None:
        """Why this sweep cannot take a filter, as when it has no such optimizer."""
        try:
            self._condition(name, [value])
        except Invalid as error:
            return error
        return None


def _order(sort: str) -> list[Any]:
    """A value that has overflowed is stored as null, but is the largest of all."""
    name, direction = sort.removeprefix("-"), desc if sort.startswith("-") else asc
    if name not in RUN_NAMES:
        raise Invalid("a run has no such field", field="sort", fix=nearest(name, RUN_NAMES))
    overflowed = runs.c[name].is_(None) & (runs.c.stop_reason == StopReason.NON_FINITE.value)
    first = [direction(func.coalesce(overflowed, false()))] if name in OVERFLOWING else []
    return [*first, direction(runs.c[name]).nulls_last()]


def filters_for_each(connection: Connection, ids: Sequence[int], filters: Filters) -> list[Filters]:
    """The values that each of these sweeps can take. One that none can take is refused."""
    each = [Selection(connection, sweep_id, {}) for sweep_id in ids]
    taken: list[Filters] = [{name: [] for name in filters} for _ in each]
    for name, values in filters.items():
        for value in values:
            refusals = [sweep.refusal(name, value) for sweep in each]
            if all(refusals) and refusals[0]:
                raise refusals[0]
            for own, refusal in zip(taken, refusals, strict=True):
                own[name] += [] if refusal else [value]
    return taken
