"""`optsweep worker`: a Celery worker whose children are slots."""

import os
import re
import signal
import socket
import time
from contextlib import closing, suppress
from typing import Any

import structlog
from celery import signals

from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.scheduling import device_kind
from optsweep_core.logs import configure_logging
from optsweep_core.settings import Settings
from optsweep_core.storage.database import OUTAGE, Database
from optsweep_migrations import schema
from optsweep_worker.broker import create_celery, queue_name
from optsweep_worker.environment import ONE_THREAD

log = structlog.get_logger()

# Long enough for a server that was started at the same moment to migrate.
SCHEMA_WAIT_SECONDS = 20


def run_worker(settings: Settings, device: str, concurrency: int) -> int:
    """Serve until stopped, and return the exit status."""
    configure_logging(settings.log_level)
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise Invalid(f"{device!r} is not a device", field="--device", fix="Use cpu or cuda:0")
    if device != "cpu" and concurrency != 1:
        fix = "Start one worker for each card"
        raise Invalid("a GPU takes one process", field="--concurrency", fix=fix)
    app = create_celery(settings)
    app.conf.imports = ["optsweep_worker.tasks"]
    app.conf.optsweep_slot = {
        "settings": settings.model_dump(mode="json"),
        "device": "cuda:0" if device == "cuda" else device,
        "memory_bytes": settings.slot_memory(concurrency),
    }
    with closing(Database(settings)) as db:
        _await_schema(db)

    os.environ.update(ONE_THREAD)
    worker = app.Worker(
        hostname=f"optsweep-{os.getpid()}@{socket.gethostname()}",
        pool_cls="prefork",
        concurrency=concurrency,
        queues=[queue_name(device_kind(device))],
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
        quiet=True,
    )
    children_failed = []

    def hand_runs_back(**_: Any) -> None:
        """Celery would wait for the running runs, however long they are."""
        for pid in worker.pool.info["processes"]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)

    def give_up(*_: Any) -> None:
        children_failed.append(True)
        signal.raise_signal(signal.SIGTERM)

    signals.worker_shutting_down.connect(hand_runs_back)
    signal.signal(signal.SIGUSR2, give_up)
    worker.start()
    return 1 if children_failed else int(worker.exitcode or 0)


def _await_schema(db: Database) -> None:
    for _ in range(2 * SCHEMA_WAIT_SECONDS):
        with suppress(*OUTAGE):
            if schema.is_current(db):
                return
        log.info("waiting for the database and its schema")
        time.sleep(0.5)
    schema.require_current(db)
