"""Writes a LIBSVM file's entries in the stored form of sparse data, with no dense step."""

import shutil
from typing import IO

import numpy as np
from scipy import sparse

from optsweep_core.datasets.readers.draft import LARGEST_VALUE
from optsweep_core.datasets.readers.libsvm import LABEL, Entries
from optsweep_core.datasets.readers.sheets import Scratch
from optsweep_core.domain.errors import Invalid, TooLarge
from optsweep_core.domain.limits import Limits, size_text
from optsweep_core.domain.service.datasets import UploadOptions

# A smaller or a fuller table stays dense, where every model and optimizer can use it.
SMALLEST_DENSE_BYTES, LARGEST_DENSITY = 32 * 2**20, 0.05
BYTES_PER_ENTRY, MOST_ENTRIES = 12, 2**31 - 1
COLUMN_OPTIONS = ("features", "exclude", "categorical", "missing")


def stays_sparse(entries: Entries, options: UploadOptions, limits: Limits) -> bool:
    given = [name for name in COLUMN_OPTIONS if getattr(options, name)]
    if options.storage == "sparse" and given:
        fix = "Remove it, or store the data dense"
        raise Invalid("sparse data is taken as it is", field=given[0], fix=fix)
    if options.storage or given:
        return options.storage == "sparse"
    cells = entries.n_rows * (entries.n_features + 1)
    too_large = entries.n_features > limits.max_features or 8 * cells > limits.max_dense_bytes
    return too_large or (
        8 * cells > SMALLEST_DENSE_BYTES and entries.count < LARGEST_DENSITY * cells
    )


def write_sparse(entries: Entries, limits: Limits, scratch: Scratch) -> tuple[IO[bytes], int]:
    """A file in the form of `datasets.sparse.stored_words`, and its count of entries."""
    if not entries.n_rows or not entries.n_features:
        raise Invalid(
            "it has no features to learn from", field="file", fix="Upload a file with some"
        )
    size = BYTES_PER_ENTRY * entries.count
    if size > (most := min(limits.max_dense_bytes, BYTES_PER_ENTRY * MOST_ENTRIES)):
        cause = (
            f"{entries.count:,} entries take {size_text(size)}, over the limit of {size_text(most)}"
        )
        raise TooLarge(cause, fix="Upload fewer rows")
    values, starts, columns, count = scratch(), scratch(), scratch(), 0
    starts.write(bytes(8))
    for line, index, value in entries.pieces():
        for at in np.flatnonzero(~(np.abs(value) <= LARGEST_VALUE))[:1]:
            cause = f"Line {line[at]} has {value[at]:g}, for which no loss is finite"
            raise Invalid(cause, field="file", fix="Correct it, or remove that line")
        is_label = index == LABEL
        places = (
            is_label.cumsum() - 1,
            np.where(is_label, entries.n_features, index - entries.lowest),
        )
        rows = sparse.csr_array((value, places), shape=(is_label.sum(), entries.n_features + 1))
        rows.eliminate_zeros()
        rows.sort_indices()
        values.write(rows.data.astype("<f8").data)
        starts.write((rows.indptr[1:].astype("<i8") + count).data)
        columns.write(rows.indices.astype("<i4").data)
        count += rows.nnz
    columns.write(bytes(4 * (count % 2)))
    for part in (starts, columns):
        part.seek(0)
        shutil.copyfileobj(part, values)
    values.flush()
    return values, count
