"""Reads CSV and TSV.

polars takes each piece in which every line is a full row. Any other piece goes to the standard
library's reader, which is slower but tells the line and the fields of each row.
"""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import IO

import numpy as np
import polars as pl

from optsweep_core.datasets.readers import text
from optsweep_core.datasets.readers.layout import Layout, Row, find_layout, split_rows
from optsweep_core.datasets.readers.sheets import (
    Block,
    Hints,
    Indices,
    Sheet,
    block_rows,
    check_width,
)
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.service.datasets import UploadOptions

# Past this many columns, a frame costs more for each column than for its values.
WIDE = 1000
TOTAL = re.compile(r"(?i)\W*(grand total|totals?|sum|summe|gesamt|mean|average)\b")


def open_delimited(file: IO[bytes], encoding: str, options: UploadOptions, limits: Limits) -> Sheet:
    with text.open_lines(file, encoding) as lines:
        layout = find_layout(lines, options)
    check_width(len(layout.names), limits)

    def blocks(columns: list[int], hints: Callable[[], Hints]) -> Iterator[Block]:
        with text.open_lines(file, encoding) as lines:
            for _ in range(layout.lines_before):
                lines.read()
            before = lines.count
            while piece := lines.read(text.PIECE):
                numbers = np.arange(before, lines.count) + 1
                last_line = piece[piece.rfind(b"\n", 0, -1) + 1 :].decode()
                # A run of spaces is one separator, where polars would see empty fields.
                aligned = layout.separator == " " and b"  " in piece
                if aligned or TOTAL.match(last_line[:100]) or last_line.count('"') % 2:
                    block = None
                elif len(layout.names) > WIDE:
                    block = _read_wide(piece, numbers, layout, columns)
                else:
                    block = _read_regular(piece, numbers, layout, columns, hints())
                yield from (
                    [block] if block else _read_irregular(piece, before, lines, layout, columns)
                )
                before = lines.count

    may_group = layout.separator not in ", "
    return Sheet(layout.names, blocks, unit="Line", points_may_group=may_group, notes=layout.notes)


def _read_regular(
    piece: bytes, lines: Indices, layout: Layout, columns: list[int], hints: Hints
) -> Block | None:
    separator, width = layout.separator, len(layout.names)
    # Separators beyond those of full rows must all turn up inside quoted text.
    spare = text.count(piece, separator) - len(lines) * (width - 1)
    if spare < 0 or (b'"' in piece and f'{separator} "'.encode() in piece):
        return None
    # polars takes any point for a decimal one, even beside decimal commas.
    numeric = hints.numeric & (hints.decimal_point or b"." not in piece)
    names = np.array([str(column) for column in columns])
    schema: dict[str, pl.DataType] = dict.fromkeys(map(str, range(width)), pl.String())
    schema |= dict.fromkeys(names[numeric].tolist(), pl.Float64())
    try:
        frame = pl.read_csv(
            # polars would unpack a piece that happened to begin like a compressed file.
            b"-\n" + piece,
            skip_lines=1,
            has_header=False,
            separator=separator,
            schema=schema,
            null_values=hints.gaps or None,
            decimal_comma=hints.decimal_comma,
        )
    except pl.exceptions.PolarsError:
        return None
    strings = _joined([frame[name] for name, kind in schema.items() if kind == pl.String])
    if (
        len(frame) != len(lines)
        or spare != strings.str.count_matches(separator, literal=True).sum()
    ):
        return None
    numbers = np.full((len(lines), len(columns)), np.nan)
    if numeric.any():
        numbers[:, slice(None) if numeric.all() else numeric] = frame[
            names[numeric].tolist()
        ].to_numpy()
    spelled = _joined([frame[name] for name in names[~numeric].tolist()])
    # A row with nothing in it may be a blank one, which is no gap to report.
    wordless = spelled.is_null().to_numpy().reshape(-1, len(lines)).all(axis=0)
    if (wordless & np.isnan(numbers).all(axis=1)).any():
        return None
    return Block(lines, numbers, np.flatnonzero(~numeric).tolist(), spelled)


def _joined(columns: list[pl.Series]) -> pl.Series:
    return pl.concat(columns, rechunk=True) if columns else pl.Series(dtype=pl.String)


def _read_wide(piece: bytes, lines: Indices, layout: Layout, columns: list[int]) -> Block | None:
    if b'"' in piece:
        return None
    rows = piece.decode().split("\n")[:-1]
    fields = pl.Series(rows).str.split(layout.separator)
    is_full = (fields.list.len() == len(layout.names)).all()
    if not is_full or not all(row.strip(f"{layout.separator} ") for row in rows):
        return None
    return _from_fields(fields.explode(), lines, layout, columns)


def _from_fields(fields: pl.Series, lines: Indices, layout: Layout, columns: list[int]) -> Block:
    """`fields` holds full rows, one after another."""
    places = np.add.outer(columns, np.arange(len(lines)) * len(layout.names)).ravel()
    numbers = np.empty((len(lines), len(columns)))
    return Block(lines, numbers, list(range(len(columns))), fields[places])


def _read_irregular(
    piece: bytes, before: int, lines: text.Lines, layout: Layout, columns: list[int]
) -> Iterator[Block]:
    last_line, width = lines.count, len(layout.names)
    # Quotes may run past the piece's end, so the rows go on until one starts beyond it.
    source = chain(io.StringIO(piece.decode()), lines)
    rows = _up_to(split_rows(source, layout.separator, before), last_line)
    batch = list(islice(rows, block_rows(width)))
    while batch:
        following = list(islice(rows, block_rows(width)))
        passed_over = []
        kept = []
        for line, row in batch:
            if 2 * len(row) <= width or (len(row) != width and row[0].startswith("#")):
                passed_over.append((line, f"Not a full row: {shown(layout.separator.join(row))}."))
            else:
                kept.append((line, row if len(row) == width else _fitted(line, row, width)))
        if lines.ended and not following and _ends_in_total(kept):
            passed_over.append((kept.pop()[0], "Taken for a row of totals."))
        fields = pl.Series(list(chain.from_iterable(row for _, row in kept)), dtype=pl.String)
        block = _from_fields(
            fields, np.array([line for line, _ in kept], np.int64), layout, columns
        )
        yield replace(block, passed_over=passed_over)
        batch = following


def _up_to(rows: Iterator[Row], last_line: int) -> Iterator[Row]:
    for row in rows:
        yield row
        if row[0] >= last_line:
            return


def _fitted(line: int, row: list[str], width: int) -> list[str]:
    """Empty fields at the end of a row are often left off, or added."""
    if any(map(str.strip, row[width:])):
        raise Invalid(
            f"Line {line} has {len(row)} fields, but the table has {width} columns",
            field="file",
            fix="Quote any value that holds the separator, or give `separator` or `header_line`",
        )
    return row[:width] + [""] * (width - len(row))


def _ends_in_total(rows: list[Row]) -> bool:
    if len(rows) < 2:
        return False
    column, word = next((n, cell) for n, cell in enumerate(rows[-1][1]) if cell.strip())
    is_label = TOTAL.fullmatch(word.strip(" :")) is not None
    return is_label and all(row[column] != word for _, row in rows[:-1])
