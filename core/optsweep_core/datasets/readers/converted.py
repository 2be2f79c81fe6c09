"""Has calamine turn a workbook into CSV, and scipy a MATLAB file into NPZ.

Both hold a whole file in memory, of which a small upload can claim any amount. So they run in a
process of their own, under limits that the system enforces.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import IO, Any

from optsweep_core.datasets.readers.sheets import Scratch
from optsweep_core.domain.errors import Invalid, TooLarge, nearest, shown
from optsweep_core.domain.limits import Limits, size_text

CONVERTER = Path(__file__).with_name("converter.py")


def workbook_as_csv(
    file: IO[bytes], sheet: str | None, limits: Limits, scratch: Scratch
) -> tuple[IO[bytes], str]:
    """With a note for the report. A formula gives the value that was saved with it."""
    plain, filled = _converted("workbook", file, sheet or "", limits, scratch)
    if sheet and sheet not in filled:
        raise Invalid(
            f"no sheet {shown(sheet)} has data", field="sheet", fix=nearest(sheet, filled)
        )
    if not sheet and filled[1:]:
        raise Invalid(f"{len(filled)} sheets have data", field="sheet", fix=nearest("", filled))
    return plain, f"It is the sheet {shown(sheet or next(iter(filled), ''))} of a workbook."


def mat_as_npz(file: IO[bytes], limits: Limits, scratch: Scratch) -> IO[bytes]:
    return _converted("MATLAB file", file, "", limits, scratch)[0]


def _converted(
    what: str, file: IO[bytes], choice: str, limits: Limits, scratch: Scratch
) -> tuple[IO[bytes], Any]:
    most, out = 2 * limits.max_dense_bytes, scratch()
    descriptor = file.fileno()
    file.flush()
    os.lseek(descriptor, 0, os.SEEK_SET)
    child = subprocess.run(
        [sys.executable, "-P", CONVERTER, json.dumps([what, choice, most, out.fileno()])],
        stdin=file,
        capture_output=True,
        text=True,
        errors="replace",
        pass_fds=[out.fileno()],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    if not child.returncode:
        return out, json.loads(child.stdout or "[]")
    if re.search("MemoryError|memory allocation|too large|limit exceeded", child.stderr):
        cause = f"it unpacks to more than fits within the limit of {size_text(most)}"
        raise TooLarge(cause, field="file", fix="Upload fewer rows or columns")
    said = shown(child.stderr.strip().rpartition("\n")[2].partition(": ")[2])
    cause = f"it is damaged or locked, and cannot be read as a {what}: {said}"
    raise Invalid(cause, field="file", fix="Save it again, or as CSV")
