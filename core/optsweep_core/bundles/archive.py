"""Reads a bundle's files piece by piece. Nothing is unpacked to a path, and nothing is executed."""

import json
import lzma
import math
import zlib
from collections.abc import Iterator
from compression.zstd import ZstdError
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib import format as npy
from pydantic import ValidationError

from optsweep_core.bundles.contents import (
    FORMAT,
    FORMAT_VERSION,
    MANIFEST,
    RUNS,
    TRACES,
    BundledRun,
    Manifest,
)
from optsweep_core.domain.errors import Invalid, TooLarge, shown
from optsweep_core.domain.limits import Limits, size_text
from optsweep_core.linalg.arrays import Array
from optsweep_core.linalg.tables import row_type

LARGEST_MANIFEST, LONGEST_LINE, LARGEST_TRACE = 2**25, 2**20, 2**26
# What zipfile, its decompressors and the parsers raise for bytes that are not what they should be.
DAMAGE = (
    *(BadZipFile, EOFError, OSError, RuntimeError, zlib.error, lzma.LZMAError, ZstdError),
    *(ValueError, OverflowError),
)


def damaged(cause: str) -> Invalid:
    return Invalid(f"the bundle is damaged: {cause}", field="file", fix="Export or copy it again")


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))[:60]
        raise damaged(f"in {place}, {where}{': ' * bool(where)}{first['msg']}") from None
    except DAMAGE as error:
        raise damaged(f"{place} cannot be read ({str(error)[:100]})") from None


class Archive:
    def __init__(self, file: IO[bytes], limits: Limits) -> None:
        try:
            self._zip = ZipFile(file)
        except DAMAGE:
            fix = "Give the file that `optsweep export ID -o FILE.zip` wrote"
            raise Invalid("it is no ZIP file, or is cut short", field="file", fix=fix) from None
        # zipfile never gives more of a file than the size that it declares.
        if sum(one.file_size for one in self._zip.infolist()) > limits.max_bundle_bytes:
            cause = f"The bundle unpacks to over the limit of {size_text(limits.max_bundle_bytes)}"
            raise TooLarge(cause, fix="Have an admin raise OPTSWEEP_MAX_BUNDLE_BYTES")
        # A bundle that was unpacked and packed again may lie in a folder.
        found = (PurePosixPath(name) for name in self._zip.namelist())
        manifests = [path for path in found if path.name == MANIFEST]
        self._root = manifests[0].parent if manifests else PurePosixPath()
        self.manifest = self._read_manifest()
        if self.manifest.total > limits.max_runs:
            cause = f"The bundle has more runs than the limit of {limits.max_runs:,}"
            raise TooLarge(cause, fix="Have an admin raise OPTSWEEP_MAX_RUNS")

    def runs(self) -> Iterator[tuple[BundledRun, Array | None]]:
        """Each run with its trace. Only after the last are the files known to be whole."""
        with _blaming(RUNS), self._open(RUNS) as lines, self._array(TRACES, "<f8") as (traces, _):
            for number in range(1, self.manifest.total + 1):
                if not (line := lines.readline(LONGEST_LINE)):
                    raise damaged(f"it has {number - 1:,} of its {self.manifest.total:,} runs")
                with _blaming(f"run {number:,}"):
                    run = BundledRun.model_validate_json(line)
                    trace = None
                    if shape := run.trace:
                        kind = row_type(tuple(shape.columns))
                        size = min(shape.points * kind.itemsize, LARGEST_TRACE)
                        trace = np.frombuffer(traces.read(size), kind, shape.points)
                yield run, trace
            if lines.read(LONGEST_LINE).strip() or traces.read(1):
                raise damaged("it holds more runs or traces than its manifest says")

    def copy_array(self, name: str, kind: str, shape: tuple[int, ...], to: IO[bytes]) -> None:
        """Write the numbers of a `.npy` file, which must have this type and shape."""
        with self._array(name, kind) as (file, found):
            left = math.prod(shape) * np.dtype(kind).itemsize
            while found == shape and left >= 0:
                with _blaming(name):
                    block = file.read(2**20)
                if not block:
                    break
                left -= to.write(block)
        if found != shape or left:
            raise damaged(f"{name} does not have the size that the manifest gives")

    def _open(self, name: str) -> IO[bytes]:
        try:
            with _blaming(name):
                return self._zip.open(str(self._root / name))
        except KeyError:
            cause = f"it has no {name}, so it is not a whole bundle"
            raise Invalid(cause, field="file", fix="Export the sweep again") from None

    @contextmanager
    def _array(self, name: str, kind: str) -> Iterator[tuple[IO[bytes], tuple[int, ...]]]:
        with self._open(name) as file:
            with _blaming(name):
                npy.read_magic(file)
                shape, by_columns, found = npy.read_array_header_1_0(file)
            if by_columns or found != np.dtype(kind):
                raise damaged(f"{name} holds another type of array")
            yield file, shape

    def _read_manifest(self) -> Manifest:
        with self._open(MANIFEST) as file, _blaming(MANIFEST):
            content = file.read(LARGEST_MANIFEST)
            head = json.loads(content)
            if not isinstance(head, dict) or head.get("format") != FORMAT:
                raise Invalid("it is not a bundle of optsweep", field="file")
            if (version := head.get("format_version")) != FORMAT_VERSION:
                cause = f"its format version is {shown(version)}, and ours is {FORMAT_VERSION}"
                raise Invalid(cause, field="file", fix="Upgrade to a newer optsweep")
            # No database takes a NaN in JSON, or a NUL in text.
            if "\\u0000" in json.dumps(head, allow_nan=False):
                raise damaged("its manifest holds a NUL character")
            return Manifest.model_validate_json(content)
