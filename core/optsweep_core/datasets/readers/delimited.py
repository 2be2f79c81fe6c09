"""Reads the rows of CSV and its kin with polars, as text."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice

import numpy as np
import polars as pl

from optsweep_core.datasets.readers import text
from optsweep_core.datasets.readers.layout import Layout, find_layout, split_rows
from optsweep_core.datasets.readers.sheets import Block, Sheet, check_width
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.service.datasets import UploadOptions

TOTAL = re.compile(r"(?i)\W*(grand total|totals?|sum|summe|gesamt|mean|average)[ :]*")
# polars has a cost for each column of each piece, so a wide table gets larger pieces.
PIECE_FOR_EACH_COLUMN = 1 / 2000
SPARE_FIELDS = 100


def open_delimited(source: text.Text, options: UploadOptions, limits: Limits) -> Sheet:
    with closing(source.lines()) as lines:
        return sheet_of(source, find_layout(lines, options), limits)


def sheet_of(source: text.Text, layout: Layout, limits: Limits) -> Sheet:
    check_width(len(layout.names), limits)
    may_group = layout.dialect.separator not in ", "
    blocks = partial(_blocks, source, layout)
    return Sheet(layout.names, blocks, "Line", points_may_group=may_group, notes=layout.notes)


def _blocks(source: text.Text, layout: Layout, columns: list[int]) -> Iterator[Block]:
    size = int(text.PIECE * min(max(len(layout.names) * PIECE_FOR_EACH_COLUMN, 1), 16))
    with closing(source.lines()) as lines:
        list(islice(lines, layout.lines_before))
        pieces = iter(lambda: (lines.count, _plain_piece(lines, size, layout)), None)
        before, piece = next(pieces)
        while piece:
            following = next(pieces)
            yield _block(piece, before, layout, columns, is_last=not following[1])
            before, piece = following


def _plain_piece(lines: text.Lines, size: int, layout: Layout) -> str:
    """The next lines, spelled as polars needs them: each field bare, or wholly in double quotes."""
    before, piece, (separator, quote, _) = lines.count, lines.read(size), layout.dialect
    if separator == " ":
        joined = pl.Series([piece]).str.replace_all(r"\t[ \t]*| [ \t]+", " ")
        piece = joined.str.replace_all(r"(?m)^ | $", "").item()
    field = f'(?:"(?:[^"\\n]|"")*"|[^"{separator}\\n]*)'
    is_plain = pl.Series([piece]).str.contains(f"^(?:{field}[{separator}\\n])*$").item
    if (quote not in piece and '"' not in piece) or (quote == '"' and is_plain()):
        return piece
    plain, last = io.StringIO(), lines.count
    writer, written = csv.writer(plain, delimiter=separator, lineterminator="\n"), before
    # Quotes may run past the piece's end, so the rows go on until one ends at or beyond it.
    for line, row, end in split_rows(chain(io.StringIO(piece), lines), layout.dialect, before):
        plain.write("\n" * (line - written - 1))
        writer.writerow(cell.replace("\n", " ") for cell in row)
        written = line
        if end >= last:
            break
    return plain.getvalue() or "\n"


def _block(piece: str, before: int, layout: Layout, columns: list[int], *, is_last: bool) -> Block:
    separator, width = layout.dialect.separator, len(layout.names)
    raw = pl.Series(piece.split("\n")[:-1])
    bare = raw.str.replace_all('"[^"]*"', "_") if '"' in piece else raw
    fields = bare.str.count_matches(separator, literal=True).to_numpy() + 1
    is_blank = raw.str.contains(f'^[\\s\\x00\\x1a{separator}"]*$').to_numpy()
    is_remark = raw.str.contains(layout.comment).to_numpy()
    is_odd = ~is_blank & (
        (2 * fields <= width) | (is_remark & ((fields != width) | layout.is_strict))
    )
    is_row = ~(is_blank | is_odd)
    frame = pl.read_csv(
        # polars would unpack a piece that happened to begin like a compressed file.
        f"-\n{piece}".encode(),
        skip_lines=1,
        has_header=False,
        separator=separator,
        schema=dict.fromkeys(
            map(str, range(min(max(fields.max(), width), 2 * width + SPARE_FIELDS))), pl.String
        ),
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
    )
    cells = (frame if is_row.all() else frame.filter(is_row)).get_columns()
    lines, fields = np.flatnonzero(is_row) + before + 1, fields[is_row]
    # Empty fields at the end of a row are often left off, or added.
    beyond = [
        np.flatnonzero(one.str.strip_chars().fill_null("") != "")[:1] for one in cells[width:]
    ]
    for row in sorted(chain(*beyond))[:1]:
        raise Invalid(
            f"Line {lines[row]} has {fields[row]} fields, but the table has {width} columns",
            field="file",
            fix="Quote any value that holds the separator, and give each column a name",
        )
    passed_over = [
        (before + 1 + row, f"Not a full row: {shown(raw[row])}.")
        for row in np.flatnonzero(is_odd & ~(is_remark & layout.is_strict)).tolist()
    ]
    if is_last and _ends_in_total(cells):
        passed_over.append((int(lines[-1]), "Taken for a row of totals."))
        lines = lines[:-1]
    return Block(lines, [cells[column].head(len(lines)) for column in columns], passed_over)


def _ends_in_total(cells: list[pl.Series]) -> bool:
    filled = (one for one in cells if len(one) and (one[-1] or "").strip())
    first = next(filled, None)
    return (
        first is not None and bool(TOTAL.fullmatch(first[-1])) and (first == first[-1]).sum() == 1
    )
