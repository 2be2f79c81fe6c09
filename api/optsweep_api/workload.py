"""Queues the work that grows with a sweep, so that memory stays bounded and small requests pass."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from anyio import CapacityLimiter, to_thread
from cachetools import LRUCache
from starlette.requests import ClientDisconnect, Request

CACHE_BYTES = 128 * 2**20
LARGE_RUNS = 20_000


@dataclass
class _Job:
    requests: list[Request]
    task: asyncio.Task[bytes]


class Workload:
    """Only the event loop calls it, so it needs no lock."""

    def __init__(self) -> None:
        self._small, self._large = CapacityLimiter(3), CapacityLimiter(1)
        self.files = CapacityLimiter(2)
        """For uploads and large exports, which take long and would hold up every summary."""
        self._cache: LRUCache[str, bytes] = LRUCache(CACHE_BYTES, len)
        self._jobs: dict[str, _Job] = {}

    async def run[T](
        self, work: Callable[[], T], runs: int, requests: list[Request], *, is_export: bool = False
    ) -> T:
        """Work on so many runs. It is dropped if all who asked have hung up before its turn."""
        large = self.files if is_export else self._large
        async with large if runs > LARGE_RUNS else self._small:
            if all([await request.is_disconnected() for request in requests]):
                raise ClientDisconnect
            return await to_thread.run_sync(work)

    async def cached(
        self, key: str, work: Callable[[], bytes], runs: int, request: Request
    ) -> bytes:
        """All who ask for one key share one computation."""
        if (content := self._cache.get(key)) is not None:
            return content
        if key not in self._jobs:
            requests: list[Request] = []
            task = asyncio.create_task(self._compute(key, work, runs, requests))
            self._jobs[key] = _Job(requests, task)
        job = self._jobs[key]
        job.requests.append(request)
        return await asyncio.shield(job.task)

    async def _compute(
        self, key: str, work: Callable[[], bytes], runs: int, requests: list[Request]
    ) -> bytes:
        try:
            content = await self.run(work, runs, requests)
        finally:
            del self._jobs[key]
        if len(content) <= CACHE_BYTES:
            self._cache[key] = content
        return content
