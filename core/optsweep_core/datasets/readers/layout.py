"""Finds the table in a delimited text file: its separator, its header and its first row."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from threading import Lock

import clevercsv

from optsweep_core.datasets.readers.columns import folded
from optsweep_core.datasets.readers.spelling import GAPS, GAPS_AMONG_NUMBERS
from optsweep_core.datasets.readers.text import LONGEST_LINE, Lines
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.service.datasets import UploadOptions

SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
SAMPLE_LINES, SAMPLE_SIZE = 200, 2**18
SNIFFED_LINES, SNIFFED_WIDTH = 20, 1000
NUMERAL = re.compile(r"[-+−]?[.,]?\d[\d.,\s]*([eE][-+]?\d+)?")
DIGIT_NOT_IN_A_UNIT = re.compile(r"(?<![a-zA-Z^])(?<![a-zA-Z^]-)\d(?!/[a-zA-Z])")
COMMENT = re.compile(r"#+(\s|$)")
NOTHING = (*GAPS, *GAPS_AMONG_NUMBERS)
# The detector sets a limit of its parser for the whole process.
SNIFFING = Lock()

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    lines_before: int
    """Above the first row of data."""
    notes: list[str]


def split_rows(lines: Iterable[str], separator: str, before: int = 0) -> Iterator[Row]:
    """Each row that is not blank, with the line on which it starts."""
    if separator == " ":
        lines = (f"{line.strip()}\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = before + 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                yield line, row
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
    target = folded(options.target or "")
    kind = options.separator or _separator(sample, target)
    rows = _leading_rows(sample, SEPARATORS[kind])
    header = _header(rows, target, options.header_line, spaced=kind == "space")
    notes = [f"Fields are separated by {kind}s."]
    if header is None:
        body = rows[_first_data(rows) :]
        names = [f"column_{number}" for number in range(1, _width(body) + 1)]
        notes.append("There is no header, so the columns are named column_1, column_2 and so on.")
    else:
        body, names = rows[header + 1 :], [name.strip() for name in rows[header][1]]
        # numpy.savetxt writes its header as a comment.
        if names[0] == "#" and kind == "space" and len(names) > _width(body):
            del names[0]
        elif names[0].startswith("# "):
            names[0] = names[0][2:]
        if len(body) > 1 and _holds_units(body[0][1], body[1:]):
            body = body[1:]
    if not body:
        raise Invalid("it has no rows of data", field="file", fix="Upload a file with some")
    while not names[-1] and not any(_cell(row, len(names) - 1) for _, row in body):
        names.pop()
    for place, (line, _) in enumerate(takewhile(lambda row: row[0] < body[0][0], rows)):
        if place != header:
            text = shown(sample[line - 1].strip())
            notes.append(f"Line {line} is neither the header nor data, and was passed over: {text}")
    return Layout(SEPARATORS[kind], names, body[0][0] - 1, notes)


def _sample(lines: Lines, above: int) -> list[str]:
    sample, size = [], 0
    for line in islice(lines, above + SAMPLE_LINES):
        sample.append(line)
        size += len(line)
        if size > LONGEST_LINE or (size > SAMPLE_SIZE and len(sample) > above + SNIFFED_LINES):
            break
    return sample


def _leading_rows(sample: list[str], separator: str) -> list[Row]:
    """The sample may end inside quotes. If they are really left open, the full read says so."""
    rows: list[Row] = []
    try:
        rows.extend(split_rows(sample, separator))
    except Invalid:
        if len(rows) < 2:
            raise
    return rows


def _separator(sample: list[str], target: str) -> str:
    """The detector's, unless only another sets the target apart as a name."""
    tail = [line.strip("\n")[:SNIFFED_WIDTH] for line in sample if line.strip()][-SNIFFED_LINES:]
    dialect = None
    with SNIFFING, suppress(clevercsv.Error):
        dialect = clevercsv.Detector().detect("\n".join(tail).replace("\0", ""), list(",;\t|"))
    detected = dialect.delimiter if dialect else ""
    kinds = sorted(SEPARATORS, key=lambda kind: SEPARATORS[kind] != detected)
    for kind in kinds:
        with suppress(Invalid):
            rows = _leading_rows(sample, SEPARATORS[kind])
            if any(len(row) > 1 and _names(row, target) for _, row in rows):
                return kind
    return next((kind for kind in kinds if SEPARATORS[kind] in tail[-1]), "comma")


def _header(rows: list[Row], target: str, given: int | None, *, spaced: bool) -> int | None:
    """Its place among the rows."""
    if given == 0:
        return None
    if given:
        if given in (lines := [line for line, _ in rows]):
            return lines.index(given)
        cause = f"no row with names starts on line {given}"
        raise Invalid(cause, field="header_line", fix="Count the lines from 1")
    filled = [_filled(row) for _, row in rows]
    first, width = _first_data(rows), _width(rows)
    above = [place for place in range(first) if 2 * filled[place] > width]
    above = [place for place in above if not _is_comment(rows[place][1])] or [
        place for place in above if _has_every_name(rows[place][1], width)
    ]
    fullest = max(above, key=filled.__getitem__, default=None)
    place = _naming_row(rows, target, first, width)
    if place is None:
        return fullest
    line, row = rows[place]
    # Between spaces, any sentence of the right length passes for a row of names.
    if spaced and _is_comment(row) and (plain := _plain_names(rows[place + 1 : first], width)):
        raise _two_headers(line, plain)
    is_below = fullest is not None and place >= first and filled[fullest] >= filled[place]
    if is_below and any(map(_is_numeral, row)):
        # The name is only a value, under a header that lacks it.
        return fullest
    names = [name.strip() for name in row if name.strip()]
    if all(map(NUMERAL.fullmatch, names)) and names != [str(n) for n in range(len(names))]:
        raise Invalid(
            f"Line {line} has only numbers, so it could be the header or a row of data",
            field="header_line",
            fix=f"Give `header_line={line}`, or `header_line=0` with a target such as column_1",
        )
    return place


def _naming_row(rows: list[Row], target: str, first_data: int, width: int) -> int | None:
    """Of the rows that name the target, the likeliest to be the header.

    A title or a comment may hold the target's name too. It fills fewer cells than the header, or
    stands above it. Only the header's first cell, above row labels, is likely to be empty.
    """

    def likelihood(place: int) -> tuple[int, bool, int]:
        row, nearness = rows[place][1], place if place < first_data else -place
        return min(_filled(row), max(2, width - 1)), not _is_comment(row), nearness

    naming = [place for place, (_, row) in enumerate(rows) if _names(row, target)]
    # numpy.savetxt writes its header as a comment, which then has a name for every column.
    comments = [place for place in naming if _is_comment(rows[place][1])]
    fitting = [place for place in comments if _has_every_name(rows[place][1], width)]
    place = max({*naming} - {*comments} | {*fitting}, key=likelihood, default=None)
    if place in fitting and len({tuple(rows[other][1]) for other in fitting}) > 1:
        raise _two_headers(rows[fitting[0]][0], rows[fitting[-1]][0])
    return place


def _is_comment(row: list[str]) -> bool:
    return COMMENT.match(row[0]) is not None


def _has_every_name(comment: list[str], width: int) -> bool:
    """A lone `#` is the comment's sign, or else the name of a column of row numbers."""
    return width in (len(comment), len(comment) - (comment[0] == "#"))


def _plain_names(rows: list[Row], width: int) -> int | None:
    """The line of the first row that is no comment and could be a header."""
    return next((line for line, row in rows if not _is_comment(row) and len(row) == width), None)


def _two_headers(one: int, other: int) -> Invalid:
    cause = f"Either line {one} or line {other} could be the header"
    return Invalid(cause, field="header_line", fix="Give the number of the one that is")


def _first_data(rows: list[Row]) -> int:
    """The place of the first row that is as wide as the table and holds a number."""
    width = _width(rows)
    for place, (_, row) in enumerate(rows):
        if (
            not _is_comment(row)
            and len(row) >= width
            and _filled(row) >= min(2, width)
            and any(map(_is_numeral, row))
        ):
            return place
    return 0


def _holds_units(row: list[str], below: list[Row]) -> bool:
    """Whether it has words above numbers, and nothing that a row of data would have."""
    cells = {n: cell.strip() for n, cell in enumerate(row) if cell.strip().lower() not in NOTHING}
    return (
        not any(DIGIT_NOT_IN_A_UNIT.search(cell) for cell in cells.values())
        and any(_is_numeral(_cell(below[0][1], column)) for column in cells)
        and not any(_cell(other, n) == cell for _, other in below for n, cell in cells.items())
    )


def _names(row: list[str], target: str) -> bool:
    cells = folded("\0".join(row).removeprefix("# "))
    return bool(target) and f"\0{target}\0" in f"\0{cells}\0"


def _width(rows: list[Row]) -> int:
    counts = Counter(len(row) for _, row in rows if not _is_comment(row))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_numeral(cell: str) -> bool:
    return NUMERAL.fullmatch(cell.strip()) is not None


def _cell(row: list[str], column: int) -> str:
    return row[column].strip() if column < len(row) else ""
