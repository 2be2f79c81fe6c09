"""Reads columns of many runs into a frame.

Each column comes from the database as one JSON array. Row by row, the driver would make a tuple
and some objects for every run, which takes longer than the query and holds the GIL throughout.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl
from pydantic_core import from_json
from sqlalchemy import ColumnElement, Connection, Double, Text, cast, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from optsweep_core.domain.specs.factors import SHARED_FACTORS
from optsweep_core.domain.specs.grid import Mark, Method, ModelChoice
from optsweep_core.storage.tables import runs

# Runs with the same value in one of these columns have the same values in the columns after it.
SHARED_BY = {
    "problem_end": (*SHARED_FACTORS, *ModelChoice._fields),
    "method_number": (*Method._fields, *Mark._fields),
}
# Reading one run by its id costs about as much as passing over this many.
LOOKUP_COST = 8
RUNS_AT_ONCE = 10_000
FRAME_TYPES: dict[Any, Any] = {bool: pl.Boolean, float: pl.Float64, int: pl.Int64, str: pl.String}


class JsonArray(FunctionElement[str]):
    """All of a column's values. Doubles keep every digit."""

    type = Text()
    inherit_cache = True


@compiles(JsonArray, "sqlite")
def _sqlite_array(element: JsonArray, compiler: Any, **options: Any) -> str:
    (column,) = element.clauses
    name = compiler.process(column, **options)
    if isinstance(column.type, Double):
        # An older SQLite would round a double to 15 digits in its own JSON.
        number = f"iif({name} IS NULL, 'null', printf('%!.20e', {name}))"
        return f"'[' || group_concat({number}) || ']'"
    return f"json_group_array({name})"


@compiles(JsonArray, "postgresql")
def _postgresql_array(element: JsonArray, compiler: Any, **options: Any) -> str:
    return f"json_agg({compiler.process(element.clauses, **options)})::text"


def among(name: str, values: Sequence[str] | Sequence[int]) -> ColumnElement[bool]:
    """Whether a run's column has one of these. A statement takes only so many parameters."""
    if len(values) <= RUNS_AT_ONCE // 10:
        return runs.c[name].in_(values)
    each = JsonValues(json.dumps(values)).table_valued("value")
    return runs.c[name].in_(select(cast(each.c.value, runs.c[name].type)))


class JsonValues(FunctionElement[str]):
    """A table of the values of a JSON array."""

    inherit_cache = True
    name = "json_values"


@compiles(JsonValues, "sqlite")
def _sqlite_values(element: JsonValues, compiler: Any, **options: Any) -> str:
    return f"json_each({compiler.process(element.clauses, **options)})"


@compiles(JsonValues, "postgresql")
def _postgresql_values(element: JsonValues, compiler: Any, **options: Any) -> str:
    return f"json_array_elements_text({compiler.process(element.clauses, **options)}::json)"


def frame_type(name: str) -> Any:
    return FRAME_TYPES[runs.c[name].type.python_type]


def read_columns(
    connection: Connection, names: Sequence[str], *where: ColumnElement[bool]
) -> pl.DataFrame:
    """These columns and `id`, in the order of the ids."""
    names = list(dict.fromkeys(["id", *names]))
    arrays = connection.execute(select(*(JsonArray(runs.c[n]) for n in names)).where(*where)).one()
    # SQLite gives truth values as numbers, and PostgreSQL gives whole doubles as integers.
    columns = [
        pl.Series(name, from_json(array or "[]"), frame_type(name), strict=False)
        for name, array in zip(names, arrays, strict=True)
    ]
    return pl.DataFrame(columns).sort("id")


def extend(
    connection: Connection,
    known: pl.DataFrame,
    names: Sequence[str],
    read_all: Callable[[Sequence[str]], pl.DataFrame],
) -> pl.DataFrame:
    """Add stored columns to what is known of some runs. `read_all` passes over those runs.

    Many runs share a problem or a method. Its factors are then read from one of those runs alone.
    """
    lacking = [name for name in ("id", *SHARED_BY, *names) if name not in known]
    if own := [name for name in lacking if not any(name in group for group in SHARED_BY.values())]:
        known = read_all(own).with_columns(known)
    for key, group in SHARED_BY.items():
        if not (wanted := [name for name in lacking if name in group]):
            continue
        examples = known.select("id", key).unique(key)
        if examples.height * LOOKUP_COST >= known.height:
            known = known.with_columns(read_all(wanted))
            continue
        found = pl.concat(
            read_columns(connection, [key, *wanted], runs.c.id.in_(some["id"].to_list()))
            for some in examples.iter_slices(RUNS_AT_ONCE)
        )
        known = known.join(found.drop("id"), key, "left", maintain_order="left")
    return known
