"""Calls the LAPACK routines that NumPy lacks, without the GIL: `dtpqrt`, `dlauum` and `dsytrd`.

scipy's own wrappers hold it. A large factorization takes minutes, in which no other thread could
answer a request or notice a cancel. ctypes releases it, as NumPy does for all its own routines.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_lapack

from optsweep_core.linalg.arrays import Array

Argument = str | int | Array


def call_lapack(name: str, *arguments: Argument) -> None:
    """The arguments are Fortran's, less the final INFO, which is raised if it is not zero.

    Arrays are float64 in Fortran order, and change in place.
    """
    info = ctypes.c_int()
    _routine(name)(*map(_reference, arguments), ctypes.byref(info))
    if info.value:
        raise np.linalg.LinAlgError(f"{name} failed with code {info.value}")


@cache
def _routine(name: str) -> Callable[..., None]:
    capsule, python = cython_lapack.__pyx_capi__[name], ctypes.pythonapi
    label_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    label = label_of(("PyCapsule_GetName", python))(capsule)
    return ctypes.CFUNCTYPE(None)(address_of(("PyCapsule_GetPointer", python))(capsule, label))


def _reference(value: Argument) -> Any:
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, int):
        return ctypes.byref(ctypes.c_int(value))
    if value.dtype != np.float64 or not value.flags.f_contiguous:
        raise ValueError("LAPACK needs float64 in Fortran order")
    return ctypes.c_void_p(value.ctypes.data)
