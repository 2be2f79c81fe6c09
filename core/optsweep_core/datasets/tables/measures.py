"""Measures a table without holding up the server, whatever its shape."""

import json
import subprocess
import sys
from typing import IO

import numpy as np
from threadpoolctl import threadpool_limits

from optsweep_core.datasets.conditioning import Measured, measure
from optsweep_core.datasets.readers.sheets import Floats
from optsweep_core.domain.errors import TooLarge

# scipy's factorizations hold the GIL, for a time cubic in the table's shorter side.
LONGEST_SIDE_IN_PROCESS = 600


def map_table(file: IO[bytes], width: int) -> Floats:
    return np.memmap(file, np.float64, "r").reshape(-1, width)


def measure_table(table: Floats, file: IO[bytes]) -> Measured:
    """`file` is the one from which the table is mapped."""
    if min(table.shape) <= LONGEST_SIDE_IN_PROCESS:
        return _measure(table)
    command = [sys.executable, "-P", "-c", f"from {__name__} import main; main({table.shape[1]})"]
    child = subprocess.run(command, stdin=file, stdout=subprocess.PIPE)
    if child.returncode:
        cause = (
            f"Measuring the table failed with status {child.returncode}, as when memory runs out"
        )
        raise TooLarge(cause, fix="Choose fewer `features`")
    return Measured(*json.loads(child.stdout))


def _measure(table: Floats) -> Measured:
    # Beside busy workers, BLAS threads spend most of their time waiting for each other.
    threadpool_limits(1, "blas")
    return measure(table)


def main(width: int) -> None:
    json.dump(_measure(map_table(sys.stdin.buffer, width)), sys.stdout)
