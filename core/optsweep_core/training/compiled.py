"""How inner loops are compiled.

Numba checks only a function's own file before it trusts its cache, so a compiled function must
live in the same file as those it calls. Only `simd` is shared: after editing it, delete the cache.
"""

from collections.abc import Callable
from typing import cast

import numba


def compiled[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Compile on first use and cache on disk. The GIL is released, so that leases are renewed.

    Sums may be reordered into vector lanes. NaN and infinity are results, and keep their meaning.
    """
    jit = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
    return cast("Callable[P, T]", jit(function))


def formula[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Scalar arithmetic for compiled loops, which is inlined and never reordered."""
    jit = numba.njit(forceinline=True, fastmath={"contract"}, error_model="numpy")
    return cast("Callable[P, T]", jit(function))
