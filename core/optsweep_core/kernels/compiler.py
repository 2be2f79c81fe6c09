"""How inner loops are compiled, and how their machine code is kept on disk."""

import fcntl
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache

from optsweep_core.version import code_version


class _VersionedNames(CompileResultCacheImpl):  # type: ignore[misc]
    """Numba checks only a function's own file before it trusts its cache, and so would miss a
    change to what the function calls. Each code version therefore has files of its own."""

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}-{code_version()}"


class _SharedCache(FunctionCache):  # type: ignore[misc]
    """Numba numbers a function's variants as it saves them. Without a lock, two processes can
    take one number, and the index then points float32 at the code for float64."""

    _impl_class = _VersionedNames

    def save_overload(self, signature: Any, compiled_code: Any) -> None:
        self._impl.locator.ensure_cache_path()
        with Path(self.cache_path, "optsweep.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            super().save_overload(signature, compiled_code)


def compiled[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Compile on first use and cache on disk. The GIL is released, so that leases are renewed.

    Sums may be reordered into vector lanes. NaN and infinity are results, and keep their meaning.
    """
    jit = numba.njit(nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
    dispatcher = jit(function)
    with suppress(RuntimeError):  # No folder can be written, so each process compiles for itself.
        dispatcher._cache = _SharedCache(function)  # What `cache=True` does, with our class.
    return cast("Callable[P, T]", dispatcher)


def formula[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Scalar arithmetic for compiled loops, which is inlined and never reordered."""
    jit = numba.njit(forceinline=True, fastmath={"contract"}, error_model="numpy")
    return cast("Callable[P, T]", jit(function))
