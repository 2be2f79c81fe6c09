"""A server on the local data folder, for as long as one command needs it."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from optsweep.hosting.configuration import migrated_database, read_settings
from optsweep.hosting.station import HttpServer, bind, chores
from optsweep_api.services import Services
from optsweep_core.analysis.registry import warm_up
from optsweep_core.logs import configure_logging
from optsweep_worker.local_pool import LocalPool


@contextmanager
def local_server(pool: LocalPool | None = None, *, gpus: bool = False) -> Iterator[tuple[str, str]]:
    """Yields a URL and its one token, which keeps the machine's other users out.

    Make the pool, a private one, before importing this module: its processes then start
    in the meantime. Without a pool, sweeps can be read and controlled, and nothing runs.
    """
    settings = read_settings(log_level="ERROR")
    configure_logging(settings.log_level)
    token = secrets.token_urlsafe(32)
    with ExitStack() as stack:
        db = stack.enter_context(migrated_database(settings))
        services = Services(settings, db, own_token=token, pool=pool.name if pool else None)
        server = HttpServer(services)
        if pool:
            threading.Thread(target=warm_up, daemon=True).start()
            pool.start(settings, gpus=gpus)
        stack.enter_context(chores(services, pool))
        listener = stack.enter_context(bind("127.0.0.1", 0))
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}", token
        finally:
            server.should_exit = True
            thread.join(1.0)
