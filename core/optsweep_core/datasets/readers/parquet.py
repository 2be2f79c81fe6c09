"""Reads Parquet, whose footer gives the sizes before anything is unpacked."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from optsweep_core.datasets.readers.sheets import Block, Hints, Sheet, block_rows, check_width
from optsweep_core.domain.errors import Invalid, TooLarge, shown
from optsweep_core.domain.limits import Limits, size_text

FEWEST_ROWS = 256
NUMBERS = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null)
WORDS = (types.is_string, types.is_large_string, types.is_string_view)
# No category is longer, and a repeated value takes next to no room in the file.
LONGEST_VALUE = 1000


def open_parquet(file: IO[bytes], limits: Limits) -> Sheet:
    with _refusing_damage():
        parquet = pq.ParquetFile(file)
        check_width(parquet.metadata.num_columns, limits)
        footer, schema = parquet.metadata, parquet.schema_arrow
        names = schema.names
        groups = [footer.row_group(group) for group in range(footer.num_row_groups)]
        unpacked = sum(group.total_byte_size for group in groups)
    if unpacked > 2 * limits.max_dense_bytes:
        cause = f"it unpacks to {size_text(unpacked)}, over twice the limit on dense data"
        raise TooLarge(cause, field="file", fix="Save it with fewer rows or columns")
    if len(set(names)) < len(names):
        raise Invalid("two of its columns have the same name", field="file", fix="Rename one")
    kinds = [kind.value_type if types.is_dictionary(kind) else kind for kind in schema.types]
    is_text = [any(test(kind) for test in WORDS) for kind in kinds]
    unusable = {
        column: f"holds {shown(str(kind))}, which is neither numbers nor text"
        for column, kind in enumerate(kinds)
        if not is_text[column] and not any(test(kind) for test in NUMBERS)
    }

    def blocks(columns: list[int], _: Callable[[], Hints]) -> Iterator[Block]:
        spelled = [position for position, column in enumerate(columns) if is_text[column]]
        wanted = [names[column] for column in columns]
        with _refusing_damage():
            reader = pq.ParquetFile(
                file,
                metadata=footer,
                read_dictionary=[wanted[position] for position in spelled],
                pre_buffer=False,
            )
            done = 0
            size = max(FEWEST_ROWS, block_rows(len(columns)))
            for batch in reader.iter_batches(size, columns=wanted, use_threads=False):
                batch.validate(full=True)
                numbers, words = np.empty((len(columns), len(batch))), []
                for position, values in enumerate(batch.select(wanted).columns):
                    if is_text[columns[position]]:
                        words.append(_as_text(values))
                    else:
                        numbers[position] = values.cast(pa.float64(), safe=False).to_numpy(False)
                block = Block(done + 1 + np.arange(len(batch)), numbers.T, spelled)
                if words:
                    block.text = pl.concat(words, rechunk=True)
                yield block
                done += len(batch)

    return Sheet(names, blocks, n_rows=footer.num_rows, unusable=unusable)


def _as_text(values: "pa.Array") -> pl.Series:
    encoded = values if types.is_dictionary(values.type) else values.dictionary_encode()
    distinct = pl.Series(encoded.dictionary).str.slice(0, LONGEST_VALUE)
    return distinct.gather(pl.Series(encoded.indices))


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, LookupError) as error:
        cause = f"it cannot be read as Parquet: {shown(str(error))}"
        raise Invalid(cause, field="file", fix="Save it again, and upload all of it") from None
