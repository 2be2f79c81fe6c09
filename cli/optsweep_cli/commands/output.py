"""Results go to stdout and everything else to stderr, with users' text kept as text."""

import json
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console, RenderableType
from rich.measure import measure_renderables
from rich.padding import Padding
from rich.table import Table

from optsweep.terminal import console, literal

# Drawing a row takes about a millisecond, and nobody reads this many.
MOST_ROWS = 1000
UNBOUNDED = 10_000
GAP = 2


def _screen(*, stderr: bool = False) -> Console:
    """Lines are wrapped for a terminal alone, so that a pipe can search them."""
    screen = console(stderr=stderr)
    if not screen.is_terminal:
        screen.width = UNBOUNDED
    return screen


def show(content: RenderableType = "", style: str = "") -> None:
    _screen().print(literal(content, style) if isinstance(content, str) else content)


def remark(text: str, *, label: str = "", style: str = "yellow") -> None:
    line = literal(f"{label} {text}".lstrip())
    line.stylize(style, 0, len(label))
    _screen(stderr=True).print(line)


def show_json(value: Any) -> None:
    print(json.dumps(to_jsonable_python(value), indent=2 if sys.stdout.isatty() else None))


def show_table(
    headers: Sequence[str],
    rows: Sequence[Sequence[object]],
    *,
    numbers: Iterable[int] = (),
    keys: int = 1,
) -> None:
    """`numbers` are the places of the columns to align on the right.

    No word or number is ever broken. A table that is too wide for that is shown in parts,
    each with the first `keys` columns.
    """
    screen, right = _screen(), set(numbers)
    lines = [
        [literal("" if x is None else str(x)) for x in row] for row in (headers, *rows[:MOST_ROWS])
    ]
    sizes = [measure_renderables(screen, screen.options, x) for x in zip(*lines, strict=True)]

    def fits(places: list[int]) -> bool:
        """Rich narrows the widest columns first, and they must stay as wide as the longest word."""
        word = max(sizes[place].minimum for place in places)
        return sum(min(sizes[place].maximum, word) + GAP for place in places) <= screen.width

    def table_of(places: list[int]) -> Table:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1), pad_edge=False)
        for place in places:
            side: Any = "right" if place in right else "left"
            table.add_column(lines[0][place], justify=side, overflow="fold")
        for line in lines[1:]:
            table.add_row(*(line[place] for place in places))
        return table

    parts = [list(range(keys))]
    for place in range(keys, len(headers)):
        if parts[-1][keys:] and not fits([*parts[-1], place]):
            parts.append(list(range(keys)))
        parts[-1].append(place)
    for part in parts:
        if part is not parts[0]:
            screen.print()
        screen.print(table_of(part))
    if len(rows) > MOST_ROWS:
        show(f"... and {len(rows) - MOST_ROWS:,} more rows, which --json gives.")


def show_fields(fields: dict[str, object]) -> None:
    """A name and a value on each line. Empty values are left out."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in fields.items():
        if value not in (None, ""):
            table.add_row(literal(name), literal(str(value)))
    show(table)


def show_indented(text: str, style: str = "") -> None:
    show(Padding(literal(text, style), (0, 0, 0, 2), expand=False))


def moment_text(moment: datetime | None) -> str | None:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M") if moment else None


def deliver(content: bytes, file: Path | None) -> None:
    """Write to the file, or to stdout if there is none or it is `-`."""
    if file is None or str(file) == "-":
        sys.stdout.buffer.write(content)
        sys.stdout.flush()
    else:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        remark(f"Wrote {file}")
