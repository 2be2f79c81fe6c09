"""Where a run's arrays live: numpy's on the host, or torch's on a card.

Problems and optimizers are written once, with the operators that the two share. On the host numpy
is used because a call to torch costs more than a whole step of a small problem.
"""

__lazy_modules__ = ["torch"]

import functools
import platform
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.linalg import blas

from optsweep_core.data.arrays import Array
from optsweep_core.data.factorize import triangle

Vector = Any
"""An array of either kind."""
Loss = Any
"""A float on the host. On a card, a tensor that nothing has waited for yet."""

CPU_INFO = Path("/proc/cpuinfo")


class Device:
    """The host."""

    kind = "cpu"
    xp: Any = np
    clock: Callable[[], float] = staticmethod(time.perf_counter)

    def describe(self) -> str:
        lines = CPU_INFO.read_text().splitlines() if CPU_INFO.exists() else []
        models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
        return next(models, platform.processor() or platform.machine())

    def put(self, array: Array) -> Vector:
        return array

    def get(self, array: Vector) -> Array:
        return array  # type: ignore[no-any-return]

    def norm(self, vector: Vector) -> Loss:
        """The 2-norm, which does not overflow where only its square would."""
        return (blas.dnrm2 if vector.itemsize == 8 else blas.snrm2)(vector)

    def add(self, target: Vector, factor: float, vector: Vector) -> None:
        """target += factor·vector, with no temporary."""
        (blas.daxpy if target.itemsize == 8 else blas.saxpy)(vector, target, len(target), factor)

    def triangle(self, parts: Iterable[Vector], height: int, width: int) -> Array:
        """The parts' triangular factor, in float64 on the host."""
        return triangle(parts, height, width)

    def release(self) -> None:
        """Hand freed memory back to the system."""

    def is_lost(self, error: Exception) -> bool:
        """Whether the error leaves this process unable to use the device again."""
        return False


HOST = Device()


@functools.cache
def host_torch() -> Any:
    """Torch on one thread. It takes seconds to load, so only a run that needs it does so."""
    torch.set_num_threads(1)
    return torch
