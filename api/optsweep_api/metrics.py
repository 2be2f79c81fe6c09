"""Prometheus metrics. Those of runs and workers are read from SQL, so any server gives the same."""

import time
from collections import Counter
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from optsweep_core.domain.runs.records import RunState
from optsweep_core.domain.runs.scheduling import device_kind
from optsweep_core.storage import sweeps, workers
from optsweep_core.storage.database import Database

METHODS = ("GET", "POST", "DELETE", "HEAD")


class _Stored(Collector):
    def __init__(self, db: Database) -> None:
        self._db = db

    def collect(self) -> Iterator[GaugeMetricFamily]:
        totals = sweeps.totals(self._db)
        runs = GaugeMetricFamily("optsweep_runs", "Stored runs", labels=["state"])
        for state in RunState:
            runs.add_metric([state], totals[state])
        yield runs
        yield GaugeMetricFamily("optsweep_runs_reused", "Runs not computed again", totals["reused"])
        yield GaugeMetricFamily("optsweep_sweeps_active", "Unfinished sweeps", totals["active"])
        alive = [worker for worker in workers.list_workers(self._db) if worker.alive]
        counts = Counter(device_kind(worker.device) for worker in alive)
        slots = GaugeMetricFamily("optsweep_workers", "Live worker slots", labels=["device"])
        for device in ("cpu", "cuda"):
            slots.add_metric([device], counts[device])
        yield slots


def create_registry(db: Database) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_Stored(db))
    return registry


class RequestTimer:
    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._seconds = Histogram(
            "optsweep_request_seconds",
            "Time until a reply begins",
            ["method", "route", "status"],
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def send_timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                # Labels come from fixed sets, so that no client can make them grow.
                method = scope["method"] if scope["method"] in METHODS else "other"
                route = getattr(scope.get("route"), "path", "other")
                timer = self._seconds.labels(method, route, message["status"])
                timer.observe(time.perf_counter() - began)
            await send(message)

        await self._app(scope, receive, send_timed)
