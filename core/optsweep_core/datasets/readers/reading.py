"""Tells a file's format by its content, and takes it through the steps."""

# pyarrow takes tens of megabytes, which no other format needs.
__lazy_modules__ = ["optsweep_core.datasets.readers.parquet"]

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from optsweep_core.datasets.conditioning import Measured, measure_sparse
from optsweep_core.datasets.labels import count_classes
from optsweep_core.datasets.readers import text
from optsweep_core.datasets.readers.assemble import assemble
from optsweep_core.datasets.readers.cells import Cells
from optsweep_core.datasets.readers.columns import choose, label
from optsweep_core.datasets.readers.compressed import OPENERS, unpacked
from optsweep_core.datasets.readers.delimited import open_delimited
from optsweep_core.datasets.readers.draft import Draft
from optsweep_core.datasets.readers.libsvm import (
    Entries,
    dense_sheet,
    looks_like_libsvm,
    read_entries,
    target_name,
)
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
from optsweep_core.datasets.readers.sparse_rows import stays_sparse, write_sparse
from optsweep_core.datasets.readers.spelling import DecimalCommaFound, Spelling
from optsweep_core.datasets.sparse import Matrix, from_stored
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.service.datasets import ColumnReport, FileFormat, Report, UploadOptions

SIGNATURES: dict[bytes, FileFormat] = {b"PAR1\x15": "parquet", b"PK\x03\x04": "npz"}
NOT_READ = {
    tuple(OPENERS): ("compressed twice", "Unpack it first"),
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
    class_names: list[str] = field(default_factory=list)
    sparse: Matrix = None
    """If the data is sparse, this is [X y], and `values` is its stored form."""

    @property
    def shape(self) -> tuple[int, int]:
        rows, width = (self.values if self.sparse is None else self.sparse).shape
        return rows, width

    def measure(self) -> Measured:
        if self.sparse is None:
            return measure_table(self.values, self.file)
        return measure_sparse(self.sparse)

    def digest(self) -> str:
        form = repr(self.shape) if self.sparse is None else f"sparse {self.shape}"
        digest = hashlib.sha256(form.encode())
        digest.update(self.values.data)
        return digest.hexdigest()

    def count_classes(self) -> int | None:
        y = self.values[:, -1] if self.sparse is None else self.sparse[:, [-1]].toarray()[:, 0]
        return count_classes(y)


@contextmanager
def read_table(file: IO[bytes], options: UploadOptions, limits: Limits) -> Iterator[Table]:
    """Read a seekable file. Its rows go to the system's temporary folder, not to memory."""
    with ExitStack() as files:

        def scratch() -> IO[bytes]:
            return files.enter_context(TemporaryFile())

        kind, sheet = _open(unpacked(file, limits, scratch), options, limits, scratch)
        if isinstance(sheet, Entries):
            yield _read_sparse(sheet, options, limits, scratch)
            return
        if options.storage == "sparse":
            cause = "only a LIBSVM file can be stored sparse"
            raise Invalid(cause, field="storage", fix="Remove it, or save the data as LIBSVM")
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
) -> tuple[FileFormat, Sheet | Entries]:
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
        entries = read_entries(file, encoding, limits, scratch)
        if stays_sparse(entries, options, limits):
            return kind, entries
        sheet = dense_sheet(entries, options.target, limits)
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
    return Table(made.file, values, made.features, choice.names[-1], report, made.class_names)


def _read_sparse(
    entries: Entries, options: UploadOptions, limits: Limits, scratch: Scratch
) -> Table:
    file, count = write_sparse(entries, limits, scratch)
    words, target = np.memmap(file, "<f8", "c"), label(target_name(options.target))
    report = Report(
        format="libsvm",
        notes=[
            *entries.notes(),
            f"It is stored sparse, with features from index {entries.lowest}.",
        ],
        columns=[ColumnReport(name=target, role="target")],
        rows_left_out=0,
        rows=[],
    )
    matrix = from_stored(words, entries.n_rows, entries.n_features, count)
    return Table(file, words, [], target, report, sparse=matrix)
