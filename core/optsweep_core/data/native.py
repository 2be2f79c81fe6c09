"""Calls scipy's BLAS and LAPACK without the GIL.

Most of scipy's own wrappers hold it. A large factorization takes minutes, in which the thread that
renews the run's lease would never get a turn. ctypes releases it.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

from optsweep_core.data.arrays import Array

Argument = str | int | float | Array


def blas(name: str, *arguments: Argument) -> None:
    """The arguments are Fortran's. Arrays are float64 in Fortran order, and change in place."""
    _routine(cython_blas, name)(*map(_reference, arguments))


def lapack(name: str, *arguments: Argument) -> None:
    """Likewise, less the final INFO, which is raised if it is not zero."""
    info = ctypes.c_int()
    _routine(cython_lapack, name)(*map(_reference, arguments), ctypes.byref(info))
    if info.value:
        raise np.linalg.LinAlgError(f"{name} failed with code {info.value}")


@cache
def _routine(module: Any, name: str) -> Callable[..., None]:
    capsule, python = module.__pyx_capi__[name], ctypes.pythonapi
    label_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    label = label_of(("PyCapsule_GetName", python))(capsule)
    return ctypes.CFUNCTYPE(None)(address_of(("PyCapsule_GetPointer", python))(capsule, label))


def _reference(value: Argument) -> Any:
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, int):
        return ctypes.byref(ctypes.c_int(value))
    if isinstance(value, float):
        return ctypes.byref(ctypes.c_double(value))
    if value.dtype != np.float64 or not value.flags.f_contiguous:
        raise ValueError("LAPACK needs float64 in Fortran order")
    return ctypes.c_void_p(value.ctypes.data)
