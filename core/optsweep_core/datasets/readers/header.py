"""Tells a table's header from titles, comments and a row of units."""

import re
from collections import Counter

from optsweep_core.datasets.readers.words import GAPS, GAPS_AMONG_NUMBERS, folded
from optsweep_core.domain.errors import Invalid

NUMERAL = re.compile(r"[-+−]?[.,]?\d[\d.,．\s]*([eE][-+]?\d+)?")
DIGIT_NOT_IN_A_UNIT = re.compile(r"(?<![a-zA-Z^])(?<![a-zA-Z^]-)\d(?!/[a-zA-Z])")
COMMENT = re.compile(r"#+(\s|$)")
NOTHING = (*GAPS, *GAPS_AMONG_NUMBERS, "inf", "-inf", "infinity", "-infinity")

Row = tuple[int, list[str]]
"""Its line, and its fields."""


def find_header(rows: list[Row], target: str, given: int | None, *, spaced: bool) -> int | None:
    """Its place among the rows."""
    if given == 0:
        return None
    if given:
        if given in (lines := [line for line, _ in rows]):
            return lines.index(given)
        cause = f"no row with names starts on line {given}"
        raise Invalid(cause, field="header_line", fix="Count the lines from 1")
    filled = [_filled(row) for _, row in rows]
    first, width = first_data(rows), width_of(rows)
    above = [place for place in range(first) if 2 * filled[place] > width]
    above = [place for place in above if not _is_comment(rows[place][1])] or [
        place for place in above if _has_every_name(rows[place][1], width)
    ]
    fullest = max(above, key=filled.__getitem__, default=None)
    place = _naming_row(rows, target, first, width)
    if place is None:
        # A target such as column_3 says that a flawed first row is still a row.
        could_head = not (first or re.fullmatch(r"column\d+", target))
        return 0 if could_head and _tops_numbers(rows) else fullest
    line, row = rows[place]
    # Between spaces, any sentence of the right length passes for a row of names.
    if spaced and _is_comment(row) and (plain := _plain_names(rows[place + 1 : first], width)):
        raise _two_headers(line, plain)
    is_below = fullest is not None and place >= first and filled[fullest] >= filled[place]
    if is_below and any(map(is_numeral, row)):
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


def _naming_row(rows: list[Row], target: str, first: int, width: int) -> int | None:
    """Of the rows that name the target, the likeliest to be the header.

    A title or a comment may hold the target's name too. It fills fewer cells than the header, or
    stands above it. Only the header's first cell, above row labels, is likely to be empty.
    """

    def likelihood(place: int) -> tuple[int, bool, int]:
        row, nearness = rows[place][1], place if place < first else -place
        return min(_filled(row), max(2, width - 1)), not _is_comment(row), nearness

    naming = [place for place, (_, row) in enumerate(rows) if _names(row, target)]
    # numpy.savetxt writes its header as a comment, which then has a name for every column.
    comments = [place for place in naming if _is_comment(rows[place][1])]
    fitting = [place for place in comments if _has_every_name(rows[place][1], width)]
    place = max({*naming} - {*comments} | {*fitting}, key=likelihood, default=None)
    if place in fitting and len({tuple(rows[other][1]) for other in fitting}) > 1:
        raise _two_headers(rows[fitting[0]][0], rows[fitting[-1]][0])
    return place


def _tops_numbers(rows: list[Row]) -> bool:
    """Whether the first row, though it may hold numbers such as years, has words above numbers."""
    if not any(is_numeral(cell) for _, row in rows for cell in row):
        return True
    return len(rows) > 1 and any(
        is_numeral(below) and not is_numeral(cell) and cell.strip().lower() not in NOTHING
        for cell, below in zip(rows[0][1], rows[1][1], strict=False)
    )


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


def first_data(rows: list[Row]) -> int:
    """The place of the first row that is as wide as the table and holds a number."""
    width = width_of(rows)
    for place, (_, row) in enumerate(rows):
        if (
            not _is_comment(row)
            and len(row) >= width
            and _filled(row) >= min(2, width)
            and any(map(is_numeral, row))
        ):
            return place
    return 0


def holds_units(row: list[str], below: list[Row]) -> bool:
    """Whether it has words above numbers, and nothing that a row of data would have."""
    cells = {n: cell.strip() for n, cell in enumerate(row) if cell.strip().lower() not in NOTHING}
    return (
        not any(DIGIT_NOT_IN_A_UNIT.search(cell) for cell in cells.values())
        and any(is_numeral(cell_of(below[0][1], column)) for column in cells)
        and not any(cell_of(other, n) == cell for _, other in below for n, cell in cells.items())
    )


def _names(row: list[str], target: str) -> bool:
    cells = folded("\0".join(row).removeprefix("# "))
    return bool(target) and f"\0{target}\0" in f"\0{cells}\0"


def width_of(rows: list[Row]) -> int:
    counts = Counter(len(row) for _, row in rows if not _is_comment(row))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def is_numeral(cell: str) -> bool:
    return NUMERAL.fullmatch(cell.strip()) is not None


def cell_of(row: list[str], column: int) -> str:
    return row[column].strip() if column < len(row) else ""
