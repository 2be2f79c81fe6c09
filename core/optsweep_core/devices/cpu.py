"""One core of the host, through NumPy."""

__lazy_modules__ = ["torch", "optsweep_core.kernels.stacks"]

import functools
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from scipy.linalg import blas

from optsweep_core.devices.base import Device, Number
from optsweep_core.kernels.stacks import add_rows, row_norms, scale_rows
from optsweep_core.linalg.arrays import Array
from optsweep_core.linalg.triangle import triangle
from optsweep_core.machine import processor_name


class Cpu(Device):
    kind = place = "cpu"
    xp = np
    clock = staticmethod(time.perf_counter)
    runs_kernels = True

    def describe(self) -> str:
        return processor_name()

    def put(self, array: Array) -> Array:
        return array

    def get(self, array: Array) -> Array:
        return array

    def take_rows(self, matrix: Array, chosen: Array) -> Array:
        return matrix.take(chosen, 0)

    def norm(self, vector: Array) -> Number:
        if vector.ndim > 1:
            return row_norms(vector)
        return (blas.dnrm2 if vector.itemsize == 8 else blas.snrm2)(vector)

    def add(self, target: Array, factor: Number, vector: Array) -> None:
        if target.ndim > 1 and isinstance(factor, np.ndarray):
            add_rows(target, factor, vector)
        elif target.ndim > 1:
            self.add(target.reshape(-1, copy=False), factor, vector.reshape(-1))
        elif target.itemsize == 8:
            # BLAS makes no temporary, and takes a fifth of NumPy's time on a short vector.
            blas.daxpy(vector, target, len(target), factor)
        else:
            blas.saxpy(vector, target, len(target), factor)

    def scale(self, target: Array, factor: Number) -> None:
        if isinstance(factor, np.ndarray):
            scale_rows(target, factor)
        else:
            target *= factor

    def widened(self, number: Number) -> Number:
        return number.astype(np.float64) if np.ndim(number) else float(number)

    def rounded(self, loss: Number, weights: Array) -> Number:
        return loss if weights.itemsize == 8 else self.widened(np.float32(loss))

    def triangle(self, parts: Iterable[Array], height: int, width: int) -> Array:
        return triangle(parts, height, width)


CPU = Cpu()


@functools.cache
def torch_on_one_thread() -> Any:
    """Torch takes seconds to load, so only a run that needs it does so."""
    torch.set_num_threads(1)
    return torch
