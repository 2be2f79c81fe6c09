"""`optsweep serve`."""

import gc
import signal
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import structlog

from optsweep_api.services import Services
from optsweep_cli.hosting.configuration import migrated_database, read_settings
from optsweep_cli.hosting.http_server import HttpServer, bind, chores
from optsweep_core.analysis.registry import warm_up
from optsweep_core.domain.service.hosts import is_loopback
from optsweep_core.logs import configure_logging
from optsweep_core.storage import control, tokens, upkeep
from optsweep_core.storage.database import Database
from optsweep_core.storage.faults import explained
from optsweep_worker.local.pool import LocalPool

log = structlog.get_logger()

# The check of a large database goes on while it is served.
CHECK_SECONDS = 2.0


def serve(host: str, port: int, workers: int, plugin_files: Sequence[Path] = ()) -> None:
    """Migrate, then serve until stopped. With a broker, `workers` does not apply."""
    settings = read_settings()
    configure_logging(settings.log_level)
    # uvicorn raises the signal again once it has stopped. This lets the clean-up below run.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        listener = stack.enter_context(bind(host, port))
        pool = None
        if workers and not settings.broker_url:
            pool = stack.enter_context(closing(LocalPool(workers, plugin_files=plugin_files)))
        db = stack.enter_context(migrated_database(settings, for_runs=True))
        control.adopt_unfinished(db)
        checker = threading.Thread(target=_check, args=[db], daemon=True)
        checker.start()

        address, port = listener.getsockname()[:2]
        services = Services(settings, db, exposed=not is_loopback(address))
        server = HttpServer(services)
        if pool:
            pool.start(settings, gpus=True)
        stack.enter_context(chores(services, pool, dispatch=bool(settings.broker_url)))
        stack.enter_context(ThreadPoolExecutor(1)).submit(warm_up)

        if services.exposed and not tokens.any_made(db):
            log.warning("every call needs a token: run `optsweep token create NAME --admin`")
        log.info("serving", url=f"http://{f'[{host}]' if ':' in host else host}:{port}")
        checker.join(CHECK_SECONDS)
        gc.freeze()
        # A small request takes the interpreter's lock many times, and each time waits this long.
        sys.setswitchinterval(0.001)
        server.run([listener])


def _check(db: Database) -> None:
    """A damaged database is still served, so that what is whole can be exported."""
    upkeep.check_pages(db)
    if db.fault:
        log.error(str(explained(db.fault)))
