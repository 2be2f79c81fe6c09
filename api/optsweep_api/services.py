"""What one server process shares between its requests."""

from collections.abc import Callable
from dataclasses import dataclass, field

from anyio import CapacityLimiter, to_thread
from cachetools import LRUCache

from optsweep_api.watching import Watcher
from optsweep_core.settings import Settings
from optsweep_core.storage.database import Database

CACHE_BYTES = 128 * 2**20


@dataclass
class Services:
    settings: Settings
    db: Database
    exposed: bool = False
    """Whether the server listens beyond loopback, and so always asks for a token."""
    own_token: str | None = None
    """For a server that one command runs for itself: the only token that it accepts."""
    pool: str | None = None
    """The private pool whose plug-ins this server may use."""
    on_work: Callable[[int], None] = lambda _: None
    """Told a sweep's id when it has new pending runs."""
    on_round: Callable[[], None] = lambda: None
    """Told when a search has added runs."""

    _rendered: LRUCache[str, bytes] = field(default_factory=lambda: LRUCache(CACHE_BYTES, len))
    # Work that grows with a sweep queues here, and leaves the other threads to quick requests.
    heavy: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(4))
    watcher: Watcher = field(init=False)

    def __post_init__(self) -> None:
        self.watcher = Watcher(self.db)

    async def cached(self, key: str, render: Callable[[], bytes]) -> bytes:
        """Only the event loop calls this, so the cache needs no lock."""
        if (content := self._rendered.get(key)) is None:
            content = await to_thread.run_sync(render, limiter=self.heavy)
            if len(content) <= CACHE_BYTES:
                self._rendered[key] = content
        return content
