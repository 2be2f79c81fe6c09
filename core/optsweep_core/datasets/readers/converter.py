"""The program that `converted` starts. It reads its input, and writes to a file descriptor."""

__lazy_modules__ = ["numpy", "python_calamine", "scipy", "scipy.io", "scipy.sparse"]

import csv
import json
import os
import resource
import sys
import zipfile
from contextlib import suppress
from typing import Any

import numpy as np
from python_calamine import CalamineWorkbook
from scipy.io import loadmat
from scipy.sparse import issparse

LIBRARY_BYTES, LONGEST_SECONDS = 2**29, 600


def _write_workbook(choice: str, out: int) -> list[str]:
    """Returns the names of the sheets that have data."""
    book, filled = CalamineWorkbook.from_filelike(sys.stdin.buffer), []
    for name in book.sheet_names:
        if (sheet := book.get_sheet_by_name(name)).height:
            filled.append(name)
            if name == (choice or filled[0]):
                with os.fdopen(out, "w", encoding="utf-8", newline="") as text:
                    rows = sheet.to_python(skip_empty_area=False)
                    csv.writer(text).writerows(map(_spelled, row) for row in rows)
    return filled


def _spelled(cell: object) -> str:
    """A workbook has no integers, and a row of the file must stay one line."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return " ".join(str(cell).splitlines())


def _write_mat(out: int) -> None:
    def plain(value: Any) -> Any:
        array = value.toarray() if issparse(value) else np.asarray(value)
        # Cells and structures become an array of no known type. A vector may be a row.
        return np.empty((), "V1") if array.dtype.hasobject else array.squeeze()

    found = loadmat(sys.stdin.buffer, spmatrix=False)
    with os.fdopen(out, "wb") as file, zipfile.ZipFile(file, "w") as archive:
        for name, value in found.items():
            if not name.startswith("__"):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, plain(value), allow_pickle=False)


if __name__ == "__main__":
    what, choice, most, out = json.loads(sys.argv[1])
    limits = {resource.RLIMIT_DATA: most + LIBRARY_BYTES, resource.RLIMIT_FSIZE: most}
    for kind, limit in (
        limits | {resource.RLIMIT_CPU: LONGEST_SECONDS, resource.RLIMIT_CORE: 0}
    ).items():
        with suppress(ValueError):  # A lower one is in force already.
            resource.setrlimit(kind, (limit, limit))
    if what == "workbook":
        print(json.dumps(_write_workbook(choice, out)))
    else:
        _write_mat(out)
