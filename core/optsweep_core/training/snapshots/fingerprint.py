"""A digest of all that a user's objects can remember.

That is their attributes, what their functions close over, and the globals and class attributes
that the user's own files refer to. Two fingerprints are only ever compared within one process.
"""

import hashlib
import inspect
import io
import logging
import sys
import sysconfig
import weakref
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from types import CodeType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

import numpy as np

from optsweep_core.training.snapshots.packing import is_tensor, tensor_bytes
from optsweep_core.version import ROOT

# A data set may be large, so so much is taken of each array and each container.
SAMPLED_NUMBERS, SAMPLED_ITEMS, MOST_OBJECTS = 4096, 2000, 500_000
LIBRARIES = (str(ROOT), *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
PLAIN = (type(None), bool, int, float, complex, str, bytes, np.generic)
WITHOUT_EFFECT = (logging.Logger, io.IOBase, weakref.ReferenceType)


def fingerprint(roots: Iterable[object], left_out: Iterable[object] = ()) -> bytes:
    """Raises `OverflowError` if there is too much to look at."""
    digest, pending = hashlib.blake2b(), list(roots)
    # Holding each object keeps its id from passing to another.
    seen = {id(one): one for one in left_out}
    while pending:
        value = pending.pop()
        if isinstance(value, PLAIN):
            digest.update(repr(value).encode(errors="replace"))
        elif id(value) not in seen or isinstance(value, tuple):
            seen[id(value)] = value
            if len(seen) > MOST_OBJECTS:
                raise OverflowError("it holds too many objects to be checked")
            pending += _parts(value)
    return digest.digest()


def _parts(value: Any) -> Iterable[object]:
    if isinstance(value, np.ndarray):
        sample = value.flat[:: 1 + value.size // SAMPLED_NUMBERS]
        return [value.shape, sample.tolist() if value.dtype.hasobject else sample.tobytes()]
    if is_tensor(value):
        flat = (value.values() if value.is_sparse else value).detach().reshape(-1)
        return [value.shape, tensor_bytes(flat[:: 1 + len(flat) // SAMPLED_NUMBERS]).tobytes()]
    if isinstance(value, Mapping):
        return [len(value), *chain.from_iterable(islice(value.items(), SAMPLED_ITEMS))]
    if isinstance(value, list | tuple | set | frozenset | deque):
        return [len(value), *islice(value, SAMPLED_ITEMS)]
    if isinstance(value, FunctionType):
        return list(_remembered_by(value)) if _is_users(value) else _closed_over(value)
    if isinstance(value, MethodType | staticmethod | classmethod):
        return [value.__func__, getattr(value, "__self__", None)]
    if isinstance(value, GeneratorType):
        return [inspect.getgeneratorlocals(value)]
    if isinstance(value, type | ModuleType):
        if not _is_users(value):
            return []
        return [*_attributes(value), getattr(value, "__bases__", None)]
    if isinstance(value, WITHOUT_EFFECT):
        return []
    if hasattr(value, "__dict__") and not hasattr(value, "getstate"):
        return [type(value), *_attributes(value), getattr(value, "keywords", None)]
    with suppress(Exception):  # Compiled types, such as generators of random numbers.
        return [value.__reduce_ex__(2)[1:3]]
    return []


def _attributes(value: object) -> Iterator[object]:
    for name, held in vars(value).items():
        # Torch keeps hooks under serial numbers, which differ between two copies of a module.
        if name.startswith("_") and "_hooks" in name and isinstance(held, Mapping):
            yield from held.values()
        elif not name.startswith("__") or callable(held):
            yield held


def _remembered_by(function: FunctionType) -> Iterator[object]:
    yield from (*_closed_over(function), function.__defaults__, *vars(function).values())
    yield from map(function.__globals__.get, _names_in(function.__code__))


def _closed_over(function: FunctionType) -> list[object]:
    found = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It has no value yet.
            found.append(cell.cell_contents)
    return found


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_users(value: Any) -> bool:
    """Whether it was written outside the installed libraries."""
    module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
    file = getattr(module, "__file__", None)
    return module is None or bool(file and not file.startswith(LIBRARIES))
