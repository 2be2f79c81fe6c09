"""Lets any number of clients wait on sweeps, for one thread and one connection in all."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from anyio import CapacityLimiter, to_thread

from optsweep_core.domain.service.replies import Sweep
from optsweep_core.storage import sweeps
from optsweep_core.storage.database import Database
from optsweep_core.storage.faults import OUTAGE

END_POLL_SECONDS = 0.02
PROGRESS_SECONDS = 0.2
RECHECK_SECONDS = 2.0


@dataclass
class _Feed:
    sweep: Sweep | None
    """None once the sweep is deleted."""
    listeners: int = 0
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def publish(self, sweep: Sweep | None) -> None:
        self.sweep = sweep
        self.changed.set()
        self.changed = asyncio.Event()


class Watcher:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._feeds: dict[int, _Feed] = {}
        self._poller: asyncio.Task[None] | None = None
        self._thread = CapacityLimiter(1)
        self.closed = False
        """Set when the server stops, to send waiting clients away."""

    async def wait(self, sweep: Sweep, seconds: float) -> Sweep:
        """The sweep once it has ended, or as it stands after so many seconds."""
        with self._listening(sweep) as feed, suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while feed.sweep and not feed.sweep.ended and not self.closed:
                    await feed.changed.wait()
        if feed.sweep is None:
            raise sweeps.missing(sweep.id)
        return feed.sweep

    async def follow(self, sweep: Sweep, may_go_on: Callable[[], bool]) -> AsyncIterator[Sweep]:
        """The sweep now and after each change, until it ends or is deleted.

        `may_go_on` is asked on a thread, before each change is told and while there is none.
        """
        with self._listening(sweep) as feed:
            told = None
            while (latest := feed.sweep) and not self.closed:
                changed = feed.changed
                if told and not await to_thread.run_sync(may_go_on):
                    return
                if latest is not told:
                    yield (told := latest)
                if latest.ended:
                    return
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), RECHECK_SECONDS)

    @contextmanager
    def _listening(self, sweep: Sweep) -> Iterator[_Feed]:
        feed = self._feeds.setdefault(sweep.id, _Feed(sweep))
        if feed.sweep and feed.sweep.revision < sweep.revision:
            feed.publish(sweep)
        feed.listeners += 1
        if self._poller is None or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        try:
            yield feed
        finally:
            feed.listeners -= 1
            if not feed.listeners:
                del self._feeds[sweep.id]

    async def _poll(self) -> None:
        progress_at = time.monotonic() + PROGRESS_SECONDS
        while self._feeds:
            await asyncio.sleep(END_POLL_SECONDS)
            if everything := time.monotonic() > progress_at:
                progress_at = time.monotonic() + PROGRESS_SECONDS
            feeds, found = dict(self._feeds), {}
            with suppress(*OUTAGE):
                found = await to_thread.run_sync(
                    self._read, set(feeds), everything, limiter=self._thread
                )
            for sweep_id, feed in feeds.items():
                latest = found.get(sweep_id, feed.sweep)
                if latest != feed.sweep or self.closed:
                    feed.publish(latest)

    def _read(self, ids: set[int], everything: bool) -> dict[int, Sweep | None]:
        """An end is worth noticing at once. Progress can wait a little."""
        if not everything:
            ids -= sweeps.still_active(self._db, ids)
        found = sweeps.get_many(self._db, ids) if ids else []
        return dict.fromkeys(ids) | {sweep.id: sweep for sweep in found}
