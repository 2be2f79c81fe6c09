"""A server on the local data folder, for as long as one command needs it."""

import secrets
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import structlog

from optsweep_api.services import Services
from optsweep_cli.hosting.configuration import migrated_database, read_settings
from optsweep_cli.hosting.http_server import HttpServer, bind, chores
from optsweep_worker.local.pool import LocalPool


class LocalServer(NamedTuple):
    url: str
    token: str
    """The only one that it accepts, which keeps the machine's other users out."""
    turn_to: Callable[[int], None]
    """Has the pool serve the sweep with this id."""


@contextmanager
def local_server(pool: LocalPool | None = None, *, gpus: bool = False) -> Iterator[LocalServer]:
    """Without a pool, sweeps can be read and controlled, and nothing runs.

    Make the pool, a private one, before importing this module. Its processes then start in the
    meantime.
    """
    settings = read_settings(log_level="ERROR")
    # The root logger belongs to the program that we are a guest in.
    structlog.configure(
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
    token = secrets.token_urlsafe(32)
    with ExitStack() as stack:
        db = stack.enter_context(migrated_database(settings, for_runs=bool(pool)))
        services = Services(settings, db, own_token=token, pool=pool.name if pool else None)
        server = HttpServer(services)
        if pool:
            db.require_room(0)
            pool.start(settings, gpus=gpus)
        stack.enter_context(chores(services, pool))
        listener = bind("127.0.0.1", 0)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield LocalServer(
                f"http://127.0.0.1:{listener.getsockname()[1]}", token, services.on_work
            )
        finally:
            server.should_exit = True
            # Its threads have run native code, and one that ends after the interpreter crashes it.
            thread.join()
