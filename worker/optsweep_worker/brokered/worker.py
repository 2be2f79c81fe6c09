"""`optsweep worker`: a Celery worker whose children are slots."""

import os
import re
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import psutil
import structlog
from celery.worker import state

from optsweep_core.domain.errors import Invalid, Unavailable, shown
from optsweep_core.domain.runs.scheduling import device_kind
from optsweep_core.logs import configure_logging
from optsweep_core.settings import Settings
from optsweep_core.storage.database import Database
from optsweep_core.storage.faults import OUTAGE, details
from optsweep_migrations import schema
from optsweep_worker.brokered.broker import create_celery, queue_name
from optsweep_worker.brokered.idleness import Idleness, watching_idleness
from optsweep_worker.chores import repeating
from optsweep_worker.local.gpus import try_gpus
from optsweep_worker.recovery.children import Children, new_family, process_status, slot_id
from optsweep_worker.slots.environment import ONE_THREAD

log = structlog.get_logger()

# Long enough for a server that was started at the same moment to migrate.
SCHEMA_WAIT_SECONDS = 20
TICK_SECONDS = 0.25
# A child that cannot serve sends the last of these.
EXIT_STATUS = {signal.SIGTERM: 0, signal.SIGINT: 0, signal.SIGUSR1: 0, signal.SIGUSR2: 1}


def run_worker(
    settings: Settings,
    device: str,
    concurrency: int,
    plugin_files: Sequence[Path] = (),
    idle_seconds: float | None = None,
) -> int:
    """Serve until stopped, or idle for so many seconds, and return the exit status."""
    configure_logging(settings.log_level)
    app = create_celery(settings)
    family = new_family()
    app.conf.imports = ["optsweep_worker.brokered.tasks"]
    app.conf.optsweep_slot = {
        "settings": settings.model_dump(mode="json"),
        "device": _checked_device(device, concurrency),
        "memory_bytes": settings.slot_memory(concurrency),
        "family": family,
        "plugin_files": [str(file.resolve()) for file in plugin_files],
        "parent": os.getpid(),
    }
    os.environ.update(ONE_THREAD)
    # If we are killed, a helper process of the pool would say in plain text that it cleans up.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:semaphore_tracker")
    with closing(Database(settings)) as db, ExitStack() as stack:
        idleness = (
            None
            if idle_seconds is None
            else stack.enter_context(watching_idleness(db, idle_seconds))
        )
        app.conf.optsweep_slot["work_mark"] = idleness and str(idleness.mark)
        _await_schema(db)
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
        parent = _Parent(db, settings, family, worker, idleness)
        # Celery's own signal handlers wait for running runs, however long, and print plain text.
        worker.install_platform_tweaks = lambda _: parent.handle_signals()
        with repeating("supervisor", parent.tick), repeating("voucher", parent.children.vouch):
            worker.start()
        parent.children.release(parent.slots)
    status = int(worker.exitcode or 0)
    log.info("worker stopped", status=status)
    return status


class _Parent:
    """Celery replaces a dead child. This recovers the child's run, and stops children in time."""

    def __init__(
        self, db: Database, settings: Settings, family: str, worker: Any, idleness: Idleness | None
    ) -> None:
        self._family, self._worker, self._idleness = family, worker, idleness
        self._stop_seconds = settings.stop_seconds
        self._stopping_since: float | None = None
        self.slots: dict[str, int] = {}
        self.children = Children(db, settings, lambda: self.slots)

    def handle_signals(self) -> None:
        for number in EXIT_STATUS:
            signal.signal(number, self._stop)

    def tick(self) -> float:
        known, self.slots = self.slots, self._living()
        if self._stopping_since:
            self.slots |= known
            if time.monotonic() - self._stopping_since > self._stop_seconds:
                self._signal_children(signal.SIGKILL)
            return TICK_SECONDS
        for worker_id in known.keys() - self.slots.keys():
            log.warning("worker died", worker_id=worker_id)
            cause = "its worker process crashed or was killed, as happens when memory runs out"
            self.children.recover(worker_id, cause)
        if self._idleness and self._idleness.has_lasted(self.slots):
            log.info("worker is idle")
            os.kill(os.getpid(), signal.SIGTERM)
        return TICK_SECONDS

    def _living(self) -> dict[str, int]:
        pids = []
        with suppress(AttributeError):  # The pool has not started yet, or has ended.
            pids = self._worker.pool.info["processes"]
        return {
            slot_id(self._family, pid): pid
            for pid in pids
            if process_status(pid) != psutil.STATUS_ZOMBIE
        }

    def _stop(self, number: int, _: object) -> None:
        if not self._stopping_since:
            self._stopping_since = time.monotonic()
            state.should_stop = EXIT_STATUS[signal.Signals(number)]
            self._signal_children(signal.SIGTERM)

    def _signal_children(self, number: int) -> None:
        for pid in self._living().values():
            with suppress(ProcessLookupError):
                os.kill(pid, number)


def _checked_device(device: str, concurrency: int) -> str:
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise Invalid(f"{shown(device)} is not a device", field="--device", fix="Use cpu or cuda:0")
    if device == "cpu":
        return device
    if concurrency != 1:
        fix = "Start one worker for each card"
        raise Invalid("a GPU takes one process", field="--concurrency", fix=fix)
    index, reasons = int(device.partition(":")[2] or 0), try_gpus()
    if index >= (count := len(reasons)):
        cause = f"there is no cuda:{index}: torch sees {count or 'no'} GPU{'s' * (count > 1)} here"
        fix = "Check the driver with nvidia-smi, and that torch is a CUDA build"
        raise Invalid(cause, field="--device", fix=fix)
    if reasons[index]:
        fix = "Check that the card is free, and that this build of torch supports it"
        raise Invalid(f"cuda:{index} cannot serve: {reasons[index]}", field="--device", fix=fix)
    return f"cuda:{index}"


def _await_schema(db: Database) -> None:
    deadline = time.monotonic() + SCHEMA_WAIT_SECONDS
    while time.monotonic() < deadline:
        with suppress(*OUTAGE):
            if schema.is_current(db):
                return
        log.info("waiting for the database and its schema")
        time.sleep(1)
    try:
        schema.require_current(db)
    except OUTAGE as error:
        raise Unavailable(details(error), fix="Check OPTSWEEP_DATABASE_URL") from None
