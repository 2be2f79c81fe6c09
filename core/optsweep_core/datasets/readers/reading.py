"""Tells a file's format by its content, and takes it through the steps."""

# pyarrow takes tens of megabytes, which no other format needs.
__lazy_modules__ = ["optsweep_core.datasets.readers.parquet"]

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from optsweep_core.datasets.conditioning import Measured
from optsweep_core.datasets.readers import text
from optsweep_core.datasets.readers.assemble import assemble
from optsweep_core.datasets.readers.cells import Cells
from optsweep_core.datasets.readers.columns import choose
from optsweep_core.datasets.readers.delimited import open_delimited
from optsweep_core.datasets.readers.draft import Draft
from optsweep_core.datasets.readers.libsvm import looks_like_libsvm, open_libsvm
from optsweep_core.datasets.readers.markers import Markers
from optsweep_core.datasets.readers.measures import map_table, measure_table
from optsweep_core.datasets.readers.npz import open_npz
from optsweep_core.datasets.readers.parquet import open_parquet
from optsweep_core.datasets.readers.sheets import (
    Floats,
    Scratch,
    Sheet,
    check_dense,
    check_features,
)
from optsweep_core.datasets.readers.spelling import DecimalCommaFound, Spelling
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.service.datasets import FileFormat, Report, UploadOptions

SIGNATURES: dict[bytes, FileFormat] = {b"PAR1\x15": "parquet", b"PK\x03\x04": "npz"}
NOT_READ = {
    (b"\x1f\x8b", b"BZh91", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): ("compressed", "Unpack it first"),
    (b"\x93NUMPY",): ("a single array", "Save it with numpy.savez(file, X=X, y=y)"),
    (b"\xd0\xcf\x11\xe0",): ("a workbook", "Save the sheet as CSV"),
}


@dataclass(frozen=True)
class Table:
    file: IO[bytes]
    values: Floats
    """[X y], mapped from that file."""
    features: list[str]
    target: str
    report: Report

    def measure(self) -> Measured:
        return measure_table(self.values, self.file)

    def digest(self) -> str:
        digest = hashlib.sha256(repr(self.values.shape).encode())
        digest.update(self.values.data)
        return digest.hexdigest()

    def binary_target(self) -> bool:
        y = self.values[:, -1]
        low, high = y.min(), y.max()
        return bool(low < high and np.all((y == low) | (y == high)))


@contextmanager
def read_table(file: IO[bytes], options: UploadOptions, limits: Limits) -> Iterator[Table]:
    """Read a seekable file. Its rows go to the system's temporary folder, not to memory."""
    with ExitStack() as files:

        def scratch() -> IO[bytes]:
            return files.enter_context(TemporaryFile())

        kind, sheet = _open(file, options, limits, scratch)
        choice = choose(sheet, options)
        check_features(len(choice.indices) - 1, limits)
        check_dense(sheet.n_rows or 0, len(choice.indices), limits)
        try:
            table = _read(kind, sheet, Draft(choice, scratch, limits), options)
        except DecimalCommaFound:
            options = options.model_copy(update={"decimal": "comma"})
            table = _read(kind, sheet, Draft(choice, scratch, limits), options)
        yield table


def _open(
    file: IO[bytes], options: UploadOptions, limits: Limits, scratch: Scratch
) -> tuple[FileFormat, Sheet]:
    file.seek(0)
    head = file.read(text.HEAD) + file.readline(text.HEAD)
    for signatures, (what, fix) in NOT_READ.items():
        if head.startswith(signatures):
            raise Invalid(f"it is {what}", field="file", fix=fix)
    signed = (kind for signature, kind in SIGNATURES.items() if head.startswith(signature))
    kind = options.format or next(signed, None)
    if kind == "parquet":
        return kind, open_parquet(file, limits)
    if kind == "npz":
        return kind, open_npz(file, options.target, limits)
    encoding = options.encoding or text.detect_encoding(head)
    if kind is None:
        with text.open_lines(file, encoding) as lines:
            kind = "libsvm" if looks_like_libsvm(lines.read(text.HEAD).decode()) else "csv"
    if kind == "libsvm":
        sheet = open_libsvm(file, encoding, options.target, limits, scratch)
    else:
        sheet = open_delimited(file, encoding, options, limits)
    if not encoding.lower().startswith("utf"):
        sheet.notes.append(f"The text was read as {encoding}.")
    return kind, sheet


def _read(kind: FileFormat, sheet: Sheet, draft: Draft, options: UploadOptions) -> Table:
    choice = draft.choice
    spelling = Spelling(options.decimal, points_may_group=sheet.points_may_group, unit=sheet.unit)
    markers = Markers(options.missing, options.decimal)
    cells = Cells(choice, spelling, markers, most=draft.limits.max_features + 1)
    for block in sheet.blocks(choice.indices, cells.hints):
        draft.pass_over(block)
        if len(block.lines):
            draft.append(block.lines, cells.convert(block))
    notes = sheet.notes + spelling.finish() + markers.finish()
    made = assemble(draft, cells.texts(), cells.overflowed)
    report = Report(
        format=kind,
        notes=notes,
        columns=made.columns,
        rows_left_out=draft.n_left_out,
        rows=draft.left_out,
    )
    values = map_table(made.file, len(made.features) + 1)
    return Table(made.file, values, made.features, choice.names[-1], report)
