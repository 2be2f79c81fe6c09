"""Reads LIBSVM text: a label, then `index:value` for each feature that is not zero.

The width is known only at the end, so one pass checks the file and sets its entries aside on
disk. Nothing is made dense until the size is known to be within the limits.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
import polars as pl

from optsweep_core.datasets.readers import text
from optsweep_core.datasets.readers.sheets import (
    Block,
    Floats,
    Hints,
    Indices,
    Scratch,
    Sheet,
    block_rows,
    check_width,
)
from optsweep_core.domain.errors import Invalid, TooLarge, shown
from optsweep_core.domain.limits import Limits

ROW = re.compile(r"\s*[-+]?[\d.][\d.eE+-]*(\s+qid:\d+)?\s+-?\d+:[^\s:,;]+(\s|$)")
LABEL = -1


def looks_like_libsvm(head: str) -> bool:
    """Whether the first line that is more than a label or a comment is a LIBSVM row."""
    rows = (line.partition("#")[0] for line in head.split("\n"))
    telling = (row for row in rows if re.search(r"[^\d.eE+\s-]", row))
    return ROW.match(next(telling, "")) is not None


@dataclass
class Entries:
    """A whole file's entries, set aside on disk in pieces of whole lines."""

    file: IO[bytes]
    n_pieces: int = 0
    n_rows: int = 0
    count: int = 0
    lowest: int = 1
    highest: int = 0
    has_queries: bool = False

    @property
    def n_features(self) -> int:
        return int(self.highest - self.lowest + 1)

    def pieces(self) -> Iterator[tuple[Indices, Indices, Floats]]:
        """The line, index and value of each entry. A label has the index `LABEL`."""
        self.file.seek(0)
        for _ in range(self.n_pieces):
            yield np.load(self.file), np.load(self.file), np.load(self.file)

    def notes(self) -> list[str]:
        first = "The first value of each line is the target, and features are named by their index."
        return [first, "Query ids (qid) were left out."] if self.has_queries else [first]


def read_entries(file: IO[bytes], encoding: str, limits: Limits, scratch: Scratch) -> Entries:
    found = Entries(scratch())
    with text.open_lines(file, encoding) as lines:
        before = 0
        while piece := lines.read(text.PIECE):
            entries = _entries(piece.decode(), before, limits)
            index = entries["index"].to_numpy()
            found.has_queries |= b"qid:" in piece
            found.n_rows += int((index == LABEL).sum())
            found.count += len(index)
            found.lowest = min(found.lowest, int(0 not in index))
            found.highest = max(found.highest, int(index.max(initial=0)))
            for column in entries:
                np.save(found.file, column.to_numpy())
            before, found.n_pieces = lines.count, found.n_pieces + 1
    return found


def target_name(given: str | None) -> str:
    return given if given and not given.strip().isdigit() else "label"


def dense_sheet(entries: Entries, target: str | None, limits: Limits) -> Sheet:
    check_width(entries.n_features, limits)
    lowest, highest = entries.lowest, entries.highest
    name = target_name(target)
    names = [*map(str, range(lowest, highest + 1)), name]

    def blocks(columns: list[int], _: Callable[[], Hints]) -> Iterator[Block]:
        positions = np.full(len(names), -1)
        positions[columns] = np.arange(len(columns))
        for line, index, value in entries.pieces():
            row_lines, rows = line[index == LABEL], np.cumsum(index == LABEL) - 1
            position = positions[np.where(index == LABEL, -1, index - lowest)]
            wanted = position >= 0
            rows, value, position = rows[wanted], value[wanted], position[wanted]
            for start in range(0, len(row_lines), step := block_rows(len(columns))):
                part = slice(*np.searchsorted(rows, [start, start + step]))
                numbers = np.zeros((min(step, len(row_lines) - start), len(columns)))
                numbers[rows[part] - start, position[part]] = value[part]
                yield Block(row_lines[start : start + step], numbers)

    return Sheet(names, blocks, "Line", entries.n_rows, name, notes=entries.notes())


def _entries(piece: str, before: int, limits: Limits) -> pl.DataFrame:
    """The line, index and value of each entry, the labels among them."""
    rows = pl.Series("word", [piece]).str.replace_all(r"#.*", "").str.split("\n").explode()
    word, line = pl.col("word"), pl.col("line")
    pair = word.str.splitn(":", 2)
    is_label = line.ne_missing(line.shift())
    entries = (
        pl.DataFrame([rows.str.replace_all("\t", " ", literal=True).str.split(" ")])
        .with_columns(line=pl.int_range(pl.len()) + before + 1)
        .explode("word")
        .filter(word != "", ~word.str.starts_with("qid:"))
        .with_columns(is_label=is_label, key=pair.struct[0], rest=pair.struct[1])
        .with_columns(
            index=pl.when("is_label").then(LABEL).otherwise(_number(pl.col("key"), pl.Int64())),
            value=_number(pl.when("is_label").then(word).otherwise("rest"), pl.Float64()),
        )
    )
    index = pl.col("index")
    sound = ((index >= 0) | pl.col("is_label")) & (index <= limits.max_sparse_features)
    for row in (
        entries.filter(~sound.fill_null(False) | pl.col("value").is_null()).head(1).to_dicts()
    ):
        place = f"Line {row['line']} has {shown(row['word'])}"
        if row["is_label"]:
            fix = "Start each line with one number"
            raise Invalid(f"{place} where its label should be", field="file", fix=fix)
        if row["key"].isdigit() and row["value"] is not None:
            most = limits.max_sparse_features
            cause = f"{place}, whose index is over the limit of {most:,} features"
            raise TooLarge(cause, field="file", fix="Number the features from 1, with no holes")
        fix = "Write each entry as in 3:0.25"
        raise Invalid(f"{place}, which is not an index and a number", field="file", fix=fix)
    # Indices that rise along each line, as the format asks, cannot repeat.
    if entries.select((~pl.col("is_label") & (index <= index.shift())).any()).item():
        for row in entries.filter(~pl.struct(line, index).is_first_distinct()).head(1).to_dicts():
            cause = f"Line {row['line']} has the index {row['index']} twice"
            raise Invalid(cause, field="file", fix="Give each feature once")
    return entries.select(line, index, "value")


def _number(word: pl.Expr, kind: pl.DataType) -> pl.Expr:
    return word.cast(kind, strict=False)
