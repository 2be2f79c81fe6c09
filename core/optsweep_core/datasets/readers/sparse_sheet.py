"""A table of mostly zeros, and whether it is stored that way."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from scipy import sparse

from optsweep_core.datasets.readers.sheets import (
    Block,
    Indices,
    Sheet,
    block_rows,
    check_width,
    numbered,
)
from optsweep_core.datasets.readers.words import folded
from optsweep_core.datasets.sparse import Matrix
from optsweep_core.domain.errors import Invalid, TooLarge
from optsweep_core.domain.limits import Limits, size_text
from optsweep_core.domain.service.datasets import UploadOptions

# A smaller or a fuller table stays dense, where every model and optimizer can use it.
SMALLEST_DENSE_BYTES, LARGEST_DENSITY = 32 * 2**20, 0.05
BYTES_PER_ENTRY, MOST_ENTRIES = 12, 2**31 - 1
COLUMN_OPTIONS = ("features", "exclude", "categorical", "missing")


@dataclass
class SparseSheet:
    matrix: Matrix
    lines: Indices
    notes: list[str]
    first_index: int | None = None
    """For LIBSVM, whose features go by their index. Its label is the last column."""

    def stays_sparse(self, options: UploadOptions, limits: Limits) -> bool:
        given = [name for name in COLUMN_OPTIONS if getattr(options, name)]
        if options.storage == "sparse" and given:
            fix = "Remove it, or store the data dense"
            raise Invalid("sparse data is taken as it is", field=given[0], fix=fix)
        if options.storage or given:
            return options.storage == "sparse"
        rows, width = self.matrix.shape
        too_large = width - 1 > limits.max_features or 8 * rows * width > limits.max_dense_bytes
        is_empty = self.matrix.nnz < LARGEST_DENSITY * rows * width
        return bool(too_large or (is_empty and 8 * rows * width > SMALLEST_DENSE_BYTES))

    def with_target_last(self, target: str | None) -> tuple[Matrix, str]:
        """With the target's name."""
        if self.first_index is not None:
            return self.matrix, _label_name(target)
        width, found = self.matrix.shape[1], re.fullmatch(r"column(\d{1,9})", folded(target or ""))
        if not found or not 0 <= (place := int(found[1]) - 1) < width:
            fix = f"Name one, from column_1 to column_{width}"
            raise Invalid("a sparse matrix has only numbered columns", field="target", fix=fix)
        parts = self.matrix[:, :place], self.matrix[:, place + 1 :], self.matrix[:, [place]]
        return sparse.hstack(parts, format="csr"), f"column_{place + 1}"

    def dense(self, target: str | None, limits: Limits) -> Sheet:
        rows, width = self.matrix.shape
        check_width(width - 1, limits)

        def blocks(columns: list[int]) -> Iterator[Block]:
            for start in range(0, rows, step := block_rows(len(columns))):
                part = self.matrix[start : start + step][:, columns].toarray()
                yield Block(self.lines[start : start + step], list(part.T))

        if (first := self.first_index) is None:
            return Sheet(numbered(width), blocks, "Row", rows, notes=self.notes)
        names = [*map(str, range(first, first + width - 1)), _label_name(target)]
        return Sheet(names, blocks, "Line", rows, names[-1], notes=self.notes)


def check_entries(count: int, limits: Limits) -> None:
    most = min(limits.max_dense_bytes, BYTES_PER_ENTRY * MOST_ENTRIES)
    if (size := BYTES_PER_ENTRY * count) > most:
        cause = f"{count:,} entries take {size_text(size)}, over the limit of {size_text(most)}"
        raise TooLarge(cause, fix="Upload fewer rows")


def check_sparse_shape(rows: int, width: int, limits: Limits) -> None:
    check_entries(rows, limits)
    if width - 1 > limits.max_sparse_features:
        raise TooLarge(f"It has over the limit of {limits.max_sparse_features:,} features")


def _label_name(given: str | None) -> str:
    return given if given and not given.strip().isdigit() else "label"
