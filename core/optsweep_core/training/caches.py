"""Which problems a slot keeps in memory.

A sweep never returns to a problem, so a new one replaces the last. But fair share can make a slot
alternate between sweeps. A small problem therefore never displaces a large one, and a large one
that comes back soon after it was displaced gets a cache of its own.
"""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field

from optsweep_core.datasets.cache import Cache
from optsweep_core.planning.memory import SLACK

SMALL_BYTES = SLACK + 8 * 2**20
MOST_LARGE_CACHES = 3
# A large problem is dropped after this many runs in which it was not used.
IDLE_RUNS = 200


@dataclass(eq=False)
class _Held:
    problem: Hashable = None
    size: int = 0
    last_used: int = 0
    cache: Cache = field(default_factory=Cache)


class ProblemCaches:
    def __init__(self, memory_bytes: int) -> None:
        self._memory_bytes = memory_bytes
        self._displaced: deque[Hashable] = deque(maxlen=MOST_LARGE_CACHES)
        self._runs = 0
        self.clear()

    def clear(self) -> None:
        self._small = Cache()
        self._large: list[_Held] = []
        """The least recently used comes first."""

    def cache_for(self, problem: Hashable, size: int) -> Cache:
        """Where to keep a problem whose run may need `size` bytes. Room is made first."""
        self._runs += 1
        self._large = [held for held in self._large if self._runs - held.last_used < IDLE_RUNS]
        if size <= SMALL_BYTES:
            self._make_room(size)
            return self._small
        held = next((held for held in self._large if held.problem == problem), None)
        if held is None and problem in self._displaced and len(self._large) < MOST_LARGE_CACHES:
            held = _Held()
        elif held is None:
            held = self._large[0] if self._large else _Held()
            self._displaced.append(held.problem)
            held.size = 0
        self._large = [other for other in self._large if other is not held]
        held.problem, held.size, held.last_used = problem, max(size, held.size), self._runs
        self._make_room(held.size)
        self._large.append(held)
        return held.cache

    def _make_room(self, size: int) -> None:
        while self._large and size + sum(held.size for held in self._large) > self._memory_bytes:
            del self._large[0]
