"""How inner loops are compiled, and the pieces of them that numba lacks.

Numba checks only a function's own file before it trusts its cache, so a compiled function must
live in the same file as those it calls.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar, cast

import numba

P = ParamSpec("P")
T = TypeVar("T")

# Sums may be reordered into vector lanes, but NaN and infinity keep their meaning: they are results.
RELAXED = {"reassoc", "contract"}


def compiled(function: Callable[P, T]) -> Callable[P, T]:
    """Compile on first use and cache on disk. The GIL is released, so that leases are renewed."""
    jit = numba.njit(cache=True, nogil=True, fastmath=RELAXED, error_model="numpy")
    return cast("Callable[P, T]", jit(function))
