"""What the reader of every format gives: named columns, and their rows a block at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from optsweep_core.domain.errors import TooLarge
from optsweep_core.domain.limits import Limits, size_text

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Scratch = Callable[[], IO[bytes]]
"""Opens a file with no name, which not even a killed server leaves behind."""

BLOCK_CELLS = 2**19


@dataclass
class Block:
    """Some rows of the chosen columns. A position counts among those columns."""

    lines: Indices
    numbers: Floats
    """Rows by positions, NaN at a gap. Undefined at the positions in `spelled`."""
    spelled: list[int] = field(default_factory=list)
    """The positions whose values come as text."""
    text: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    """Those values, column after column."""
    passed_over: list[tuple[int, str]] = field(default_factory=list)
    """Lines that are no rows of the table, each with the reason."""


@dataclass
class Hints:
    """What earlier blocks have shown, which lets a text reader parse numbers by itself."""

    numeric: Mask
    """By position."""
    decimal_comma: bool
    decimal_point: bool
    """Neither holds while a point could still be either mark."""
    gaps: list[str]


@dataclass
class Sheet:
    names: list[str]
    blocks: Callable[[list[int], Callable[[], Hints]], Iterator[Block]]
    """Reads the given columns from the first row on."""
    unit: str = "Row"
    n_rows: int | None = None
    target: str | None = None
    """Where the format itself says which column that is."""
    unusable: dict[int, str] = field(default_factory=dict)
    """Columns that cannot be read, each with the reason."""
    groups: dict[str, list[int]] = field(default_factory=dict)
    """Names that stand for several columns."""
    points_may_group: bool = False
    """Whether 1.234 could mean 1234, as in a file from a spreadsheet with decimal commas."""
    notes: list[str] = field(default_factory=list)


def block_rows(width: int) -> int:
    return max(1, BLOCK_CELLS // width)


def check_features(count: int, limits: Limits) -> None:
    if count > limits.max_features:
        cause = f"The file gives {count:,} features, over the limit of {limits.max_features:,}"
        raise TooLarge(cause, fix="Choose fewer with `features` or `exclude`")


def check_width(count: int, limits: Limits) -> None:
    """A file may be wider than the features chosen from it, but even names take memory."""
    if count > 10 * limits.max_features:
        cause = f"The file has {count:,} columns, and the limit is {limits.max_features:,} features"
        raise TooLarge(cause, fix="Save it with fewer columns")


def check_dense(rows: int, width: int, limits: Limits) -> None:
    if (size := 8 * rows * width) > limits.max_dense_bytes:
        raise TooLarge(
            f"{rows:,} rows of {width:,} columns take {size_text(size)} as dense numbers, "
            f"over the limit of {size_text(limits.max_dense_bytes)}",
            fix="Upload fewer rows, or choose fewer `features`",
        )
