"""What the reader of every format gives: named columns, and their rows a block at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from errno import EDQUOT, ENOSPC
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from optsweep_core.domain.errors import Invalid, TooLarge, UserError, shown
from optsweep_core.domain.limits import Limits, size_text

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Scratch = Callable[[], IO[bytes]]
"""Opens a file with no name, which not even a killed server leaves behind."""

BLOCK_CELLS, FEWEST_ROWS = 2**19, 256
# Sums of squares of larger numbers overflow.
LARGEST_VALUE = 1e140


class Block(NamedTuple):
    lines: Indices
    columns: list[Any]
    """Each is a NumPy vector of numbers, or a polars series of text."""
    passed_over: Sequence[tuple[int, str]] = ()
    """Lines that are no rows of the table, each with the reason."""


@dataclass
class Sheet:
    names: list[str]
    blocks: Callable[[list[int]], Iterator[Block]]
    """Reads the given columns from the first row on."""
    unit: str = "Row"
    n_rows: int | None = None
    target: str | None = None
    """Where the format itself says which column that is."""
    categorical: set[int] = field(default_factory=set)
    """Likewise."""
    unusable: dict[int, str] = field(default_factory=dict)
    """Columns that cannot be read, each with the reason."""
    groups: dict[str, list[int]] = field(default_factory=dict)
    """Names that stand for several columns."""
    points_may_group: bool = False
    """Whether 1.234 could mean 1234, as in a file from a spreadsheet with decimal commas."""
    notes: list[str] = field(default_factory=list)
    numeric: set[int] = field(default_factory=set)
    """Columns that have shown plain numbers so far. A text reader may parse those by itself."""


@contextmanager
def scratch_files() -> Iterator[Scratch]:
    with ExitStack() as files:
        yield lambda: files.enter_context(TemporaryFile())


def block_rows(width: int) -> int:
    return max(FEWEST_ROWS, BLOCK_CELLS // width)


def numbered(width: int) -> list[str]:
    return [f"column_{number}" for number in range(1, width + 1)]


@contextmanager
def refusing_damage(what: str) -> Iterator[None]:
    """On a damaged file, a library may raise an error of any class."""
    try:
        yield
    except Exception as error:
        if isinstance(error, UserError) or getattr(error, "errno", None) in (ENOSPC, EDQUOT):
            raise
        if isinstance(error, MemoryError):
            cause = "it claims more rows and columns than memory holds as dense numbers"
            raise TooLarge(cause, field="file") from None
        cause = f"it is damaged, and cannot be read as {what}: {shown(str(error))}"
        raise Invalid(cause, field="file", fix="Save or download it again") from None


def check_unpacked(size: int, most: int, of: str = "dense data") -> None:
    if size > most:
        cause = f"it unpacks to over {size_text(most)}, the limit for {of}"
        raise TooLarge(cause, field="file", fix="Upload fewer rows")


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
