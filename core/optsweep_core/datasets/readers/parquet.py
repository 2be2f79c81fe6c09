"""Reads Parquet, whose footer gives the sizes before anything is unpacked."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from optsweep_core.datasets.readers.sheets import (
    Block,
    Sheet,
    block_rows,
    check_unpacked,
    check_width,
    refusing_damage,
)
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.limits import Limits

NUMBERS = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null)
WORDS = (types.is_string, types.is_large_string, types.is_string_view)
# No category is longer, and a repeated value takes next to no room in the file.
LONGEST_VALUE = 1000


def open_parquet(file: IO[bytes], limits: Limits) -> Sheet:
    with refusing_damage("Parquet"):
        footer = pq.read_metadata(file)
        check_width(footer.num_columns, limits)
        schema = footer.schema.to_arrow_schema()
        names, groups = schema.names, map(footer.row_group, range(footer.num_row_groups))
        check_unpacked(sum(group.total_byte_size for group in groups), 2 * limits.max_dense_bytes)
    if len(set(names)) < len(names):
        raise Invalid("two of its columns have the same name", field="file", fix="Rename one")
    kinds = [kind.value_type if types.is_dictionary(kind) else kind for kind in schema.types]

    def blocks(columns: list[int]) -> Iterator[Block]:
        wanted, done = [names[column] for column in columns], 0
        texts = [names[column] for column in columns if _is_among(WORDS, kinds[column])]
        with refusing_damage("Parquet"):
            reader = pq.ParquetFile(file, metadata=footer, read_dictionary=texts, pre_buffer=False)
            for batch in reader.iter_batches(
                block_rows(len(columns)), columns=wanted, use_threads=False
            ):
                batch.validate(full=True)
                cells = list(map(_plain, batch.select(wanted).columns))
                yield Block(done + 1 + np.arange(len(batch)), cells)
                done += len(batch)

    unusable = {
        column: f"holds {shown(str(kind))}, which is neither numbers nor text"
        for column, kind in enumerate(kinds)
        if not _is_among(NUMBERS + WORDS, kind)
    }
    return Sheet(names, blocks, n_rows=footer.num_rows, unusable=unusable)


def _is_among(tests: tuple[Any, ...], kind: Any) -> bool:
    return any(test(kind) for test in tests)


def _plain(values: Any) -> Any:
    encoded = values.dictionary_encode() if _is_among(WORDS, values.type) else values
    if types.is_dictionary(encoded.type) and _is_among(WORDS, encoded.type.value_type):
        distinct = pl.Series(encoded.dictionary).str.slice(0, LONGEST_VALUE)
        return distinct.gather(pl.Series(encoded.indices))
    return values.cast(pa.float64(), safe=False).to_numpy(False)
