"""Finds the table in a delimited text file: its dialect, its names and its first row."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from threading import Lock
from typing import NamedTuple

import clevercsv

from optsweep_core.datasets.readers.header import (
    Row,
    cell_of,
    find_header,
    first_data,
    holds_units,
    is_numeral,
    width_of,
)
from optsweep_core.datasets.readers.sheets import numbered
from optsweep_core.datasets.readers.text import LONGEST_LINE, Lines
from optsweep_core.datasets.readers.words import folded
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.service.datasets import Separator, UploadOptions

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
SAMPLE_LINES, SAMPLE_SIZE = 200, 2**18
SNIFFED_LINES, SNIFFED_WIDTH = 20, 1000
SEPARATOR_NAMES = {mark: name for name, mark in SEPARATORS.items()}
ALIGNED = re.compile(r"\s*([-+]?[\d.]+|\?)  +[-+]?[\d.?]|\s*[-+]?\d*\.\d+ [-+]?[\d.]+\s")
# The detector sets a limit of its parser for the whole process.
SNIFFING = Lock()


class Dialect(NamedTuple):
    separator: str
    quote: str = '"'
    escape: str | None = None


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: list[str]
    lines_before: int
    """Above the first row of data."""
    notes: list[str]
    comment: str = ""
    """The mark of a comment, where the format itself has one."""


def split_rows(
    lines: Iterable[str], dialect: Dialect, before: int = 0
) -> Iterator[tuple[int, list[str], int]]:
    """Each row that is not blank, between the lines on which it starts and ends."""
    separator, quote, escape = dialect
    if separator == " ":
        lines = (" ".join(line.split()) + "\n" for line in lines)
    reader = csv.reader(
        lines,
        delimiter=separator,
        quotechar=quote,
        escapechar=escape,
        skipinitialspace=True,
        strict=True,
    )
    line = before + 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                yield line, row, before + reader.line_num
            line = before + reader.line_num + 1
    except csv.Error as error:
        raise Invalid(
            f"Line {line} has a field whose end cannot be found ({error})",
            field="file",
            fix="Close its quotes, and double any quote inside them",
        ) from None


def find_layout(lines: Lines, options: UploadOptions) -> Layout:
    sample = _sample(lines, options.header_line or 0)
    if not any(map(str.strip, sample)):
        raise Invalid("it is empty", field="file", fix="Upload a file with rows of data")
    dialect = _dialect(sample, options.separator)
    rows, spaced = _leading_rows(sample, dialect), dialect.separator == " "
    header = find_header(rows, folded(options.target or ""), options.header_line, spaced=spaced)
    _refuse_split_numbers(rows, dialect)
    notes = [f"Fields are separated by {SEPARATOR_NAMES[dialect.separator]}s."]
    if header is None:
        body = rows[first_data(rows) :]
        names = numbered(width_of(body))
        notes.append("There is no header, so the columns are named column_1, column_2 and so on.")
    else:
        body, names = rows[header + 1 :], [name.strip() for name in rows[header][1]]
        # numpy.savetxt writes its header as a comment.
        if names[0] == "#" and spaced and len(names) > width_of(body):
            del names[0]
        names[0] = names[0].removeprefix("# ")
        if len(body) > 1 and holds_units(body[0][1], body[1:]):
            body = body[1:]
        if _has_row_labels(names, body):
            names.insert(0, "")
    if not body:
        raise Invalid("it has no rows of data", field="file", fix="Upload a file with some")
    while (
        len(names) > 1
        and not names[-1]
        and not any(cell_of(row, len(names) - 1) for _, row in body)
    ):
        names.pop()
    for place, (line, _) in enumerate(takewhile(lambda row: row[0] < body[0][0], rows)):
        if place != header:
            text = shown(sample[line - 1].strip())
            notes.append(f"Line {line} is neither the header nor data, and was passed over: {text}")
    return Layout(dialect, names, body[0][0] - 1, notes)


def _sample(lines: Lines, above: int) -> list[str]:
    sample, size = [], 0
    for line in islice(lines, above + SAMPLE_LINES):
        sample.append(line)
        size += len(line)
        if size > LONGEST_LINE or (size > SAMPLE_SIZE and len(sample) > above + SNIFFED_LINES):
            break
    return sample


def _leading_rows(sample: list[str], dialect: Dialect) -> list[Row]:
    """The sample may end inside quotes. If they are really left open, the full read says so."""
    rows: list[Row] = []
    try:
        rows.extend((line, row) for line, row, _ in split_rows(sample, dialect))
    except Invalid:
        if len(rows) < 2:
            raise
    return rows


def _dialect(sample: list[str], given: Separator | None) -> Dialect:
    """The last lines are shown to the detector, since titles and comments stand at the top."""
    tail = [line.strip("\n\0")[:SNIFFED_WIDTH] for line in sample if line.strip()][-SNIFFED_LINES:]
    found = None
    with SNIFFING, suppress(clevercsv.Error):
        found = clevercsv.Detector().detect(
            "\n".join(tail), [SEPARATORS[given]] if given else list(",;\t|")
        )
    quote = "'" if found and found.quotechar == "'" else '"'
    dialect = Dialect(SEPARATORS[given] if given else (found and found.delimiter) or " ", quote)
    # In a table that is aligned by hand, a tab is only one more kind of space.
    if not given and dialect.separator == "\t" and all(ALIGNED.match(line) for line in tail[-3:]):
        return dialect._replace(separator=" ")
    return dialect


def _has_row_labels(names: list[str], body: list[Row]) -> bool:
    """R's `write.table` gives its first column, of distinct labels, no name."""
    labels = [row[0] for _, row in body if len(row) == len(names) + 1 and row[-1].strip()]
    return len(set(labels)) == len(body) > 1 and not any(
        "." in one and is_numeral(one) for one in labels
    )


def _refuse_split_numbers(rows: list[Row], dialect: Dialect) -> None:
    """With commas as both marks, 1,5,2 could be 1.5 and 2, or 1 and 5.2."""
    first = first_data(rows)
    if dialect.separator != "," or not first:
        return
    names, body = rows[first - 1][1], [row for _, row in rows[first:]]
    counts_rows = [row[0] for row in body] == [str(n + 1) for n in range(len(body))]
    wider = [row for row in body if row[-1].strip() and 1 < len(names) < len(row) <= 2 * len(names)]
    is_whole = not any("." in cell for row in body for cell in row)
    if (
        is_whole
        and 2 * len(wider) > len(body)
        and not (counts_rows and len(body[0]) == len(names) + 1)
    ):
        cause = (
            f"Line {rows[first - 1][0]} names {len(names)} columns, but rows have {len(wider[0])} "
            "fields, as when commas stand both between fields and before decimals"
        )
        raise Invalid(cause, field="file", fix="Save it with semicolons, or with decimal points")
