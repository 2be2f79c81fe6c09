"""Which problems a worker keeps in memory.

A sweep never returns to a problem, so a new one replaces the last. But fair share can make a
worker alternate between sweeps. A small problem therefore never displaces a large one, and a large
one that comes back soon after it was displaced gets a lane of its own.
"""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field

from optsweep_core.data.memory import SLACK
from optsweep_core.data.store import Latest

SMALL_BYTES = SLACK + 8 * 2**20
MOST_LANES = 3
# A lane is closed after this many runs in which it was not used.
IDLE_RUNS = 200


@dataclass(eq=False)
class _Lane:
    problem: Hashable = None
    size: int = 0
    last_used: int = 0
    root: Latest = field(default_factory=Latest)


class Lanes:
    def __init__(self, memory_bytes: int) -> None:
        self._memory_bytes = memory_bytes
        self._displaced: deque[Hashable] = deque(maxlen=MOST_LANES)
        self._runs = 0
        self.clear()

    def clear(self) -> None:
        self._small = Latest()
        self._large: list[_Lane] = []
        """The least recently used comes first."""

    def root(self, problem: Hashable, size: int) -> Latest:
        """Where to keep a problem whose run may need `size` bytes. Room is made first."""
        self._runs += 1
        self._large = [lane for lane in self._large if self._runs - lane.last_used < IDLE_RUNS]
        if size <= SMALL_BYTES:
            self._make_room(size)
            return self._small
        lane = next((lane for lane in self._large if lane.problem == problem), None)
        if lane is None and problem in self._displaced and len(self._large) < MOST_LANES:
            lane = _Lane()
        elif lane is None:
            lane = self._large[0] if self._large else _Lane()
            self._displaced.append(lane.problem)
            lane.size = 0
        self._large = [other for other in self._large if other is not lane]
        lane.problem, lane.size, lane.last_used = problem, max(size, lane.size), self._runs
        self._make_room(lane.size)
        self._large.append(lane)
        return lane.root

    def _make_room(self, size: int) -> None:
        while self._large and size + sum(lane.size for lane in self._large) > self._memory_bytes:
            del self._large[0]
