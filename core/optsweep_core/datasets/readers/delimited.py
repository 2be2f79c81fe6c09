"""Reads the rows of CSV and its kin with polars."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain, islice

import numpy as np
import polars as pl

from optsweep_core.datasets.readers import text
from optsweep_core.datasets.readers.fields import WIDE, columns_of
from optsweep_core.datasets.readers.layout import Layout, find_layout, split_rows
from optsweep_core.datasets.readers.sheets import Block, Sheet, check_width
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.service.datasets import UploadOptions

TOTAL = re.compile(r"(?i)\W*(grand total|totals?|sum|summe|gesamt|mean|average)[ :]*")
# Each column of each piece has a cost, so a wide table gets larger pieces.
LARGEST_IN_PIECES = 3
SPARE_FIELDS = 100


def open_delimited(source: text.Text, options: UploadOptions, limits: Limits) -> Sheet:
    with closing(source.lines()) as lines:
        return sheet_of(source, find_layout(lines, options), limits)


def sheet_of(source: text.Text, layout: Layout, limits: Limits) -> Sheet:
    def blocks(columns: list[int]) -> Iterator[Block]:
        later_size = text.PIECE * min(1 + len(layout.names) // WIDE, LARGEST_IN_PIECES)
        with closing(source.lines()) as lines:
            list(islice(lines, layout.lines_before))
            before, piece = lines.count, _plain_piece(lines, text.PIECE, layout)
            while piece:
                after, following = lines.count, _plain_piece(lines, later_size, layout)
                block = _full_rows(piece, layout, sheet.numeric) if following else None
                block = block or _any_rows(
                    piece, layout, sheet.numeric, before, is_last=not following
                )
                chosen = [block.columns[column] for column in columns] if len(block.lines) else []
                yield Block(before + 1 + block.lines, chosen, block.passed_over)
                before, piece = after, following

    check_width(len(layout.names), limits)
    may_group = layout.dialect.separator not in ", "
    sheet = Sheet(layout.names, blocks, "Line", points_may_group=may_group, notes=layout.notes)
    return sheet


def _plain_piece(lines: text.Lines, size: int, layout: Layout) -> str:
    """The next lines as polars needs them: a row on each, its fields bare or in double quotes."""
    before, piece, (separator, quote, _) = lines.count, lines.read(size), layout.dialect
    if separator == " ":
        joined = pl.Series([piece]).str.replace_all(r"[\t\xa0][ \t\xa0]*| [ \t\xa0]+", " ")
        piece = joined.str.replace_all(r"(?m)^ | $", "").item()
    if quote not in piece and '"' not in piece:
        return piece
    fields = f'^(?:(?:"(?:[^"\\n]|"")*"|[^"{separator}\\n]*)[{separator}\\n])*$'
    if quote == '"' and pl.Series([piece]).str.contains(fields).item():
        return piece
    plain, last, written = io.StringIO(), lines.count, before
    writer = csv.writer(plain, delimiter=separator, lineterminator="\n")
    # Quotes may run past the piece's end, so the rows go on until one ends at or beyond it.
    for line, row, end in split_rows(chain(io.StringIO(piece), lines), layout.dialect, before):
        plain.write("\n" * (line - written - 1))
        writer.writerow(cell.replace("\n", " ") for cell in row)
        written = line
        if end >= last:
            break
    return plain.getvalue() or "\n"


def _full_rows(piece: str, layout: Layout, numeric: set[int]) -> Block | None:
    """Most pieces of a large file have a full row on each line, and need no closer look."""
    with suppress(pl.exceptions.PolarsError):
        cells = columns_of(piece, layout.dialect.separator, len(layout.names), numeric)
        ends = pl.Series(cells[-1], nan_to_null=True)
        if not ends.has_nulls() and not (layout.comment and layout.comment in piece):
            return Block(np.arange(len(ends)), cells)
    return None


def _any_rows(
    piece: str, layout: Layout, numeric: set[int], before: int, *, is_last: bool
) -> Block:
    separator, width = layout.dialect.separator, len(layout.names)
    comment = layout.comment or "$"
    raw = pl.Series(piece.split("\n")[:-1])
    bare = raw.str.replace_all('"[^"]*"', "_") if '"' in piece else raw
    fields = bare.str.count_matches(separator, literal=True).to_numpy() + 1
    is_empty = raw.str.contains(f'^[\\s\\x00\\x1a{separator}"]*({comment}.*)?$').to_numpy()
    is_odd = (2 * fields <= width) | (raw.str.starts_with("#").to_numpy() & (fields != width))
    passed_over = [
        (before + 1 + row, f"Not a full row: {shown(raw[row])}.")
        for row in np.flatnonzero(is_odd & ~is_empty).tolist()
    ]
    rows = np.flatnonzero(~(is_empty | is_odd))
    if is_last and len(rows) > 1 and _ends_in_total(raw[rows], separator):
        passed_over.append((before + 1 + int(rows[-1]), "Taken for a row of totals."))
        rows = rows[:-1]
    if not len(rows):
        return Block(rows, [], passed_over)
    if len(rows) < len(raw):
        piece = raw[rows].str.join("\n").item() + "\n"

    # Empty fields at the end of a row are often left off, or added.
    count = min(max(fields[rows].max(), width), 2 * width + SPARE_FIELDS)
    try:
        cells = columns_of(piece, separator, count, numeric, is_ragged=True)
    except pl.exceptions.ComputeError:
        cells = columns_of(piece, separator, count, set(), is_ragged=True)
    spare = (np.flatnonzero(one.str.strip_chars().fill_null("") != "")[:1] for one in cells[width:])
    for row in rows[sorted(chain(*spare))[:1]]:
        raise Invalid(
            f"Line {before + 1 + row} has {fields[row]} fields, but the table has {width} columns",
            field="file",
            fix="Quote any value that holds the separator, and give each column a name",
        )
    return Block(rows, cells, passed_over)


def _ends_in_total(rows: pl.Series, separator: str) -> bool:
    word = rows[-1].strip(f'{separator}" ').partition(separator)[0].strip('"')
    others = rows.head(-1).str.contains(rf"(^|\W){pl.escape_regex(word)}(\W|$)")
    return TOTAL.fullmatch(word) is not None and not others.any()
