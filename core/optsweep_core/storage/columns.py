"""Reads columns of many runs into a frame.

Each column comes from the database as one JSON array. Row by row, the driver would make a tuple
and some objects for every run, which takes longer than the query and holds the GIL throughout.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl
from pydantic_core import from_json
from sqlalchemy import ColumnElement, Connection, Double, Text, select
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


class JsonTexts(FunctionElement[str]):
    """The texts of a JSON array, for `in_`. A statement takes only so many parameters."""

    type = Text()
    inherit_cache = True


@compiles(JsonTexts, "sqlite")
def _sqlite_texts(element: JsonTexts, compiler: Any, **options: Any) -> str:
    return f"(SELECT value FROM json_each({compiler.process(element.clauses, **options)}))"


@compiles(JsonTexts, "postgresql")
def _postgresql_texts(element: JsonTexts, compiler: Any, **options: Any) -> str:
    return (
        f"(SELECT json_array_elements_text({compiler.process(element.clauses, **options)}::json))"
    )


def among(name: str, texts: Sequence[str]) -> ColumnElement[bool]:
    """Whether a run's column has one of these, of which there may be any number."""
    if len(texts) <= RUNS_AT_ONCE // 10:
        return runs.c[name].in_(texts)
    return runs.c[name].bool_op("IN")(JsonTexts(json.dumps(texts)))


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
