"""A server on the local data folder, for as long as one command needs it."""

import secrets
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import structlog

from optsweep.client import Client, SweepLike
from optsweep.hosting.configuration import migrated_database, read_settings
from optsweep.hosting.station import HttpServer, bind, chores
from optsweep.specs import SpecLike
from optsweep_api.services import Services
from optsweep_core.analysis.registry import warm_up
from optsweep_core.domain.errors import Invalid, Unavailable
from optsweep_core.domain.replies import Sweep
from optsweep_worker.local_pool import LocalPool

# Long enough for a worker that died to be replaced, with torch to load.
REPLACEMENT_SECONDS = 60


@contextmanager
def local_server(pool: LocalPool | None = None, *, gpus: bool = False) -> Iterator[tuple[str, str]]:
    """Yields a URL and its one token, which keeps the machine's other users out.

    Make the pool, a private one, before importing this module: its processes then start
    in the meantime. Without a pool, sweeps can be read and controlled, and nothing runs.
    """
    settings = read_settings(log_level="ERROR")
    # The root logger belongs to the program that we are a guest in.
    structlog.configure(
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
    token = secrets.token_urlsafe(32)
    with ExitStack() as stack:
        db = stack.enter_context(migrated_database(settings))
        services = Services(settings, db, own_token=token, pool=pool.name if pool else None)
        server = HttpServer(services)
        if pool:
            pool.start(settings, gpus=gpus)
        stack.enter_context(chores(services, pool))
        listener = bind("127.0.0.1", 0)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}", token
        finally:
            server.should_exit = True
            # Its threads have run native code, and one that ends after the interpreter crashes it.
            thread.join()


class LocalClient(Client):
    """No other worker may ever come, so it never waits for a run that its own cannot serve."""

    def __init__(self, url: str, token: str, pool: LocalPool | None) -> None:
        super().__init__(url, token)
        self._pool = pool
        self._warming = threading.Thread(target=warm_up)

    def close(self) -> None:
        super().close()
        if self._warming.is_alive():
            self._warming.join()

    def submit(self, spec: SpecLike, *, idempotency_key: str | None = None) -> Sweep:
        sweep = super().submit(spec, idempotency_key=idempotency_key)
        if self._pool and sweep.blocked:
            if not self.cancel(sweep).counts.done:
                self.delete(sweep)
            fix = "Change the spec, or send it to a server that has such a worker"
            raise Invalid(sweep.blocked.removesuffix("."), fix=fix)
        return sweep

    def _follow(self, sweep: SweepLike, deadline: float, *, lively: bool) -> Iterator[Sweep]:
        if self._pool:
            self._pool.wake(sweep.id if isinstance(sweep, Sweep) else int(sweep))
            # Figures are likely to be next, and until the runs end this process is idle.
            if self._warming.ident is None:
                self._warming.start()
        served_at = time.monotonic()
        for latest in super()._follow(sweep, deadline, lively=lively):
            if not (self._pool and latest.blocked) or latest.counts.running:
                served_at = time.monotonic()
            elif time.monotonic() - served_at > REPLACEMENT_SECONDS:
                raise Unavailable(latest.blocked.removesuffix("."))
            yield latest
