"""Has polars split lines into columns: numbers where those are expected, and else text."""

from typing import Any

import numpy as np
import polars as pl

# polars' reader takes 30 KB for each column, which past so many is more than their values take.
WIDE = 1000


def columns_of(
    piece: str, separator: str, count: int, numeric: set[int], *, is_ragged: bool = False
) -> list[Any]:
    """As in a `Block`. It raises polars' error if a row or a value does not fit."""
    if count > WIDE:
        return _from_one_series(piece, separator, count, numeric, is_ragged=is_ragged)
    frame = pl.read_csv(
        # polars would unpack a piece that happened to begin like a compressed file.
        f"-\n{piece}".encode(),
        skip_lines=1,
        has_header=False,
        separator=separator,
        schema={str(n): pl.Float64 if n in numeric else pl.String for n in range(count)},
        null_values="NA",
        truncate_ragged_lines=is_ragged,
        missing_columns="insert",
        extra_columns="ignore" if is_ragged else "raise",
    )
    return [one if one.dtype == pl.String else one.to_numpy() for one in frame]


def _from_one_series(
    piece: str, separator: str, count: int, numeric: set[int], *, is_ragged: bool
) -> list[Any]:
    rows = pl.Series(piece.split("\n")[:-1])
    if '"' in piece:
        ended = (rows + separator).str.extract_all(f'(?:"[^"]*"|[^"{separator}])*[{separator}]')
        bare = pl.element().str.head(-1).str.replace('^"(.*)"$', "$1")
        fields = ended.list.eval(bare.str.replace_all('""', '"', literal=True))
    else:
        fields = rows.str.split(separator)
    if (fields.list.len() != count).any():
        if not is_ragged:
            raise pl.exceptions.ComputeError("the rows differ in length")
        fields = fields.list.gather(list(range(count)), null_on_oob=True)

    texts, height = fields.explode(), len(rows)
    texts = texts.set(texts.is_in(["", "NA"]).fill_null(False), None)
    numbers = texts.cast(pl.Float64, strict=False)
    has_words = (numbers.is_null() & texts.is_not_null()).to_numpy().reshape(height, count)
    as_text = np.flatnonzero(has_words.any(axis=0) | ~np.isin(np.arange(count), list(numeric)))
    by_column = texts[np.add.outer(as_text, count * np.arange(height)).ravel()]
    columns: list[Any] = list(numbers.to_numpy().reshape(height, count).T)
    for place, column in enumerate(as_text.tolist()):
        columns[column] = by_column.slice(place * height, height)
    return columns
