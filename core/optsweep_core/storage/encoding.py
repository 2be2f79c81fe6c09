"""The stored form of the values that are no plain SQL type: options, metrics and traces."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from optsweep_core.domain.runs.records import Result, null_unless_finite
from optsweep_core.linalg.arrays import Array
from optsweep_core.linalg.tables import row_type

JSON_FIELDS = ("optimizer_options", "model_options", "metrics")


def encode_result(result: Result) -> dict[str, Any]:
    values, metrics = null_unless_finite(vars(result)), result.metrics
    values["metrics"] = json.dumps(null_unless_finite(metrics)) if metrics else None
    return values


def decode_fields(row: Mapping[Any, Any]) -> dict[str, Any]:
    """Some stored fields of a run, as its models take them."""
    return {**row} | {name: json.loads(row[name] or "{}") for name in JSON_FIELDS if name in row}


def encode_trace(trace: Array) -> dict[str, Any]:
    names = trace.dtype.names or ()
    return {
        "column_names": ",".join(names),
        "points": trace.astype(row_type(names), copy=False).tobytes(),
    }


def decode_trace(column_names: str, points: bytes) -> Array:
    """A structured array, with a field for each column."""
    return np.frombuffer(points, _row_type_of(column_names))


@lru_cache(maxsize=256)
def _row_type_of(column_names: str) -> np.dtype[Any]:
    return row_type(tuple(column_names.split(",")))
