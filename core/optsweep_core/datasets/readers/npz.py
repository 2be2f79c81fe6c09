"""Reads NumPy's NPZ, never with pickle. A vector is a column, and a matrix is several."""

import lzma
import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tokenize import TokenError
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import polars as pl
from numpy.lib import format as npy

from optsweep_core.datasets.readers.columns import folded
from optsweep_core.datasets.readers.sheets import Block, Hints, Sheet, block_rows, check_width
from optsweep_core.domain.errors import Invalid, TooLarge, shown
from optsweep_core.domain.limits import Limits, size_text

NUMBERS, WORDS = "biuf", "US"
LONGEST_HEADER = 10_000
DAMAGE = (
    *(BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError),
    *(ValueError, TypeError, SyntaxError, TokenError, OverflowError),
)


@dataclass(frozen=True)
class _Array:
    member: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def name(self) -> str:
        return self.member.removesuffix(".npy")

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])


def open_npz(file: IO[bytes], target: str | None, limits: Limits) -> Sheet:
    with _refusing_damage():
        archive = ZipFile(file)
        members = [member for member in archive.namelist() if member.endswith(".npy")]
        check_width(len(members), limits)
        arrays = [_describe(archive, member) for member in members]
    if not arrays:
        cause = "it is a zip archive or a workbook, with no NumPy array in it"
        raise Invalid(cause, field="file", fix="Unpack it, or save the sheet as CSV")
    shaped = [array for array in arrays if array.shape]
    targets = [array for array in shaped if folded(array.name) == folded(target or "")]
    lengths = Counter(array.shape[0] for array in targets or shaped)
    n_rows = max(lengths, key=lambda length: (lengths[length], length), default=0)

    sources: list[tuple[_Array, int]] = []
    names: list[str] = []
    unusable, groups = {}, {}
    for array in arrays:
        if reason := _flaw(array, n_rows):
            unusable[len(names)] = reason
        count = 1 if reason else array.width
        check_width(len(names) + count, limits)
        if count > 1:
            groups[array.name] = list(range(len(names), len(names) + count))
        names += [f"{array.name}_{n}" for n in range(count)] if count > 1 else [array.name]
        sources += [(array, column) for column in range(count)]

    def blocks(columns: list[int], _: Callable[[], Hints]) -> Iterator[Block]:
        taken: dict[_Array, list[tuple[int, int]]] = {}
        for position, (array, column) in enumerate(sources[column] for column in columns):
            taken.setdefault(array, []).append((position, column))
        loaded = _load(archive, list(taken), limits)
        for start in range(0, n_rows, step := block_rows(len(columns))):
            lines = np.arange(start, min(start + step, n_rows)) + 1
            block = Block(lines, np.empty((len(lines), len(columns))))
            for array, pairs in taken.items():
                positions, inside = np.array(pairs).T
                values = loaded[array][start : start + step, inside]
                if array.dtype.kind in NUMBERS:
                    block.numbers[:, positions] = values
                else:
                    block.spelled += positions.tolist()
                    with _refusing_damage():
                        block.text.append(pl.Series(values.astype(str).ravel("F").tolist()))
            yield block

    return Sheet(names, blocks, n_rows=n_rows, unusable=unusable, groups=groups)


def _describe(archive: ZipFile, member: str) -> _Array:
    with archive.open(member) as stream:
        first = npy.read_magic(stream) == (1, 0)
        # numpy reads the whole of a header before it looks at its length.
        if not first and int.from_bytes(stream.read(4), "little") > LONGEST_HEADER:
            raise ValueError("an array's header is too long")
        stream.seek(npy.MAGIC_LEN)
        read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
    if min(shape, default=0) < 0:
        raise ValueError("an array has a negative length")
    return _Array(member, shape, dtype)


def _flaw(array: _Array, n_rows: int) -> str | None:
    if array.dtype.hasobject:
        return "holds Python objects, which need pickle and are never loaded"
    if array.dtype.kind not in NUMBERS + WORDS or not array.dtype.itemsize:
        return f"holds {shown(str(array.dtype))}, which is neither real numbers nor text"
    if array.shape[:1] != (n_rows,) or not array.width:
        return f"has the shape {array.shape}, not {n_rows:,} rows like the target"
    return None


def _load(archive: ZipFile, arrays: list[_Array], limits: Limits) -> dict[_Array, Any]:
    size = sum(math.prod(array.shape) * array.dtype.itemsize for array in arrays)
    if size > limits.max_dense_bytes:
        limit = size_text(limits.max_dense_bytes)
        cause = f"its arrays unpack to {size_text(size)}, over the limit of {limit}"
        raise TooLarge(cause, field="file", fix="Save it with fewer rows or columns")
    loaded = {}
    for array in arrays:
        with _refusing_damage(), archive.open(array.member) as stream:
            loaded[array] = npy.read_array(stream, allow_pickle=False).reshape(-1, array.width)
    return loaded


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        cause = f"it cannot be read as NPZ: {shown(str(error))}"
        raise Invalid(cause, field="file", fix="Save it again with numpy.savez") from None
