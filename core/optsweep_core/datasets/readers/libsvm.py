"""Reads LIBSVM text: a label, then `index:value` for each feature that is not zero."""

import re
from contextlib import closing

import numpy as np
import polars as pl
from scipy import sparse

from optsweep_core.datasets.readers import text
from optsweep_core.datasets.readers.sparse_sheet import SparseSheet, check_entries
from optsweep_core.domain.errors import Invalid, TooLarge, shown
from optsweep_core.domain.limits import Limits

# This also fits the kinds that are refused, with several labels or a bare query id.
ROW = re.compile(r"\s*([-+]?[\d.][\d.eE+-]*(,\d+)*(\s+(qid:)?\d+)?\s+)?-?\d+:[^\s:,;]+(\s|$)")
LABEL = -1


def looks_like_libsvm(head: str) -> bool:
    """Whether the first line that is more than a label or a comment is a LIBSVM row."""
    rows = (line.partition("#")[0] for line in head.split("\n"))
    telling = (row for row in rows if re.search(r"[^\d.eE+\s-]", row))
    return ROW.match(next(telling, "")) is not None


def read_libsvm(source: text.Text, limits: Limits) -> SparseSheet:
    notes = ["The first value of each line is the target, and features are named by their index."]
    parts, row_lines, count = [], [], 0
    with closing(source.lines()) as lines:
        while piece := lines.read(text.PIECE // 4):
            entries = _entries(piece, lines.count - piece.count("\n"), limits)
            line, index, value = (column.to_numpy() for column in entries)
            check_entries(count := count + len(index), limits)
            # Until the width is known, the label stands first.
            places = (index == LABEL).cumsum() - 1, index - LABEL
            row_lines.append(line[index == LABEL])
            shape = len(row_lines[-1]), limits.max_sparse_features + 2
            parts.append(sparse.csr_array((value, places), shape=shape))
            notes[1:] = ["Query ids (qid) were left out."] if "qid:" in piece else notes[1:]
    if not count or not (matrix := sparse.vstack(parts, format="csr")).indices.any():
        raise Invalid(
            "it has no features to learn from", field="file", fix="Upload a file with some"
        )
    first, last = int(1 not in matrix.indices), int(matrix.indices.max()) - 1
    columns = np.where(matrix.indices, matrix.indices - 1 - first, last - first + 1)
    matrix = sparse.csr_array(
        (matrix.data, columns, matrix.indptr), (matrix.shape[0], last - first + 2)
    )
    return SparseSheet(matrix, np.concatenate(row_lines), notes, first)


def _entries(piece: str, before: int, limits: Limits) -> pl.DataFrame:
    """The line, index and value of each entry, the labels among them."""
    rows = pl.Series("word", [piece]).str.replace_all(r"#.*", "").str.split("\n").explode()
    word, line = pl.col("word"), pl.col("line")
    pair = word.str.splitn(":", 2)
    is_label = line.ne_missing(line.shift())
    entries = (
        pl.DataFrame([rows.str.replace_all("\t", " ", literal=True).str.split(" ")])
        .with_columns(line=pl.int_range(pl.len()) + before + 1)
        .explode("word")
        .filter(word != "", ~word.str.starts_with("qid:"))
        .with_columns(is_label=is_label, key=pair.struct[0], rest=pair.struct[1])
        .with_columns(
            index=pl.when("is_label").then(LABEL).otherwise(_number(pl.col("key"), pl.Int64())),
            value=_number(pl.when("is_label").then(word).otherwise("rest"), pl.Float64()),
        )
    )
    index = pl.col("index")
    sound = ((index >= 0) | pl.col("is_label")) & (index <= limits.max_sparse_features)
    for row in (
        entries.filter(~sound.fill_null(False) | pl.col("value").is_null()).head(1).to_dicts()
    ):
        place = f"Line {row['line']} has {shown(row['word'])}"
        if row["is_label"] and re.fullmatch(r"\d+(,\d+)+", row["word"]):
            cause = f"{place}, which is several labels, as in multi-label data"
            raise Invalid(cause, field="file", fix="A data set has one target, so keep one label")
        if row["is_label"]:
            fix = "Start each line with one number"
            raise Invalid(f"{place} where its label should be", field="file", fix=fix)
        if row["key"].isdigit() and row["value"] is not None:
            most = limits.max_sparse_features
            cause = f"{place}, whose index is over the limit of {most:,} features"
            raise TooLarge(cause, field="file", fix="Number the features from 1, with no holes")
        fix = "Write each entry as in 3:0.25, and a query id as in qid:7"
        raise Invalid(f"{place}, which is not an index and a number", field="file", fix=fix)
    # Indices that rise along each line, as the format asks, cannot repeat.
    if entries.select((~pl.col("is_label") & (index <= index.shift())).any()).item():
        for row in entries.filter(~pl.struct(line, index).is_first_distinct()).head(1).to_dicts():
            cause = f"Line {row['line']} has the index {row['index']} twice"
            raise Invalid(cause, field="file", fix="Give each feature once")
    return entries.select(line, index, "value")


def _number(word: pl.Expr, kind: pl.DataType) -> pl.Expr:
    return word.cast(kind, strict=False)
