"""Takes a file through the steps, to the table that is stored."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO

import numpy as np

from optsweep_core.datasets.conditioning import Measured, measure_sparse
from optsweep_core.datasets.labels import count_classes
from optsweep_core.datasets.readers.formats import open_sheet
from optsweep_core.datasets.readers.sheets import (
    LARGEST_VALUE,
    Floats,
    Scratch,
    check_dense,
    check_features,
    scratch_files,
)
from optsweep_core.datasets.readers.sparse_sheet import SparseSheet, check_entries
from optsweep_core.datasets.readers.words import label
from optsweep_core.datasets.sparse import Matrix, from_stored, write_stored
from optsweep_core.datasets.tables.assemble import assemble
from optsweep_core.datasets.tables.columns import choose
from optsweep_core.datasets.tables.draft import draft_of
from optsweep_core.datasets.tables.measures import map_table, measure_table
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.service.datasets import ColumnReport, FileFormat, Report, UploadOptions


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
    """Read a seekable file. Its rows go to the system's temporary folder."""
    with scratch_files() as scratch:
        kind, sheet = open_sheet(file, options, limits, scratch)
        if isinstance(sheet, SparseSheet):
            if sheet.stays_sparse(options, limits):
                table = _sparse_table(kind, sheet, options.target, limits, scratch)
                del sheet
                yield table
                return
            sheet = sheet.dense(options.target, limits)
        elif options.storage == "sparse":
            cause = "only a LIBSVM file or a sparse matrix can be stored sparse"
            raise Invalid(cause, field="storage", fix="Remove it, or save the data as LIBSVM")
        choice = choose(sheet, options)
        check_features(len(choice.indices) - 1, limits)
        check_dense(sheet.n_rows or 0, len(choice.indices), limits)
        draft = draft_of(sheet, choice, options, limits, scratch)
        notes = sheet.notes + draft.notes()
        made = assemble(draft, limits, scratch)
        report = Report(
            format=kind,
            notes=notes,
            columns=made.columns,
            rows_left_out=made.rows_left_out,
            rows=made.rows,
        )
        del draft, sheet
        values = map_table(made.file, len(made.features) + 1)
        yield Table(made.file, values, made.features, choice.names[-1], report, made.class_names)


def _sparse_table(
    kind: FileFormat, sheet: SparseSheet, target: str | None, limits: Limits, scratch: Scratch
) -> Table:
    matrix, name = sheet.with_target_last(target)
    (rows, width), file = matrix.shape, scratch()
    if not rows or width < 2:
        raise Invalid(
            "it has no features to learn from", field="file", fix="Upload a file with some"
        )
    check_entries(matrix.nnz, limits)
    for at in np.flatnonzero(~(np.abs(matrix.data) <= LARGEST_VALUE))[:1]:
        line = sheet.lines[np.searchsorted(matrix.indptr, at, "right") - 1]
        cause = f"Line {line} has {matrix.data[at]:g}, for which no loss is finite"
        raise Invalid(cause, field="file", fix="Correct it, or remove that line")
    count, words = write_stored(matrix, file), np.memmap(file, "<f8", "c")
    first = "" if sheet.first_index is None else f", with features from index {sheet.first_index}"
    report = Report(
        format=kind,
        notes=[*sheet.notes, f"It is stored sparse{first}."],
        columns=[ColumnReport(name=label(name), role="target", gaps=0)],
        rows_left_out=0,
        rows=[],
    )
    return Table(
        file, words, [], label(name), report, sparse=from_stored(words, rows, width - 1, count)
    )
