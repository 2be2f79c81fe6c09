"""The Celery task, and the life of the slot in each child process that executes it."""

import gc
import os
import signal
import time
from functools import cache
from pathlib import Path
from typing import Any

import structlog
from celery import current_app, shared_task, signals
from celery.utils.log import get_multiprocessing_logger

from optsweep_core.logs import configure_logging
from optsweep_core.settings import Settings
from optsweep_worker.brokered.broker import TASK
from optsweep_worker.slots.environment import STOP_SIGNALS
lazy from optsweep_worker.slots.slot import Slot

log = structlog.get_logger()

# A spare task lingers, so that a slot which cannot serve the waiting runs does not spin.
LINGER_POLLS = 5
LINGER_SECONDS = 0.04


def _end_worker() -> None:
    """Ask the parent to shut down, with a status that shows the failure."""
    if (parent := current_app.conf.optsweep_slot["parent"]) == os.getppid():
        os.kill(parent, signal.SIGUSR2)


@cache
def _slot() -> Slot:
    orders = current_app.conf.optsweep_slot
    settings = Settings(**orders["settings"])
    configure_logging(settings.log_level)
    slot = Slot(
        settings,
        orders["device"],
        orders["memory_bytes"],
        family=orders["family"],
        plugin_files=[Path(file) for file in orders["plugin_files"]],
        on_unknown_schema=_end_worker,
    )
    gc.freeze()
    return slot


def _execute(task: Any) -> None:
    slot = _slot()
    # The pool's own handler would raise in the middle of the run, and so fail it.
    previous = {number: signal.signal(number, lambda *_: slot.stop()) for number in STOP_SIGNALS}
    try:
        for _ in range(LINGER_POLLS):
            if slot.run_one(task.request.id):
                return _note_work()
            time.sleep(LINGER_SECONDS)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _note_work() -> None:
    """The parent of a worker that exits when idle goes by this file's time."""
    if file := current_app.conf.optsweep_slot["work_mark"]:
        Path(file).touch()


def _open(**_: Any) -> None:
    try:
        _slot()
        _note_work()
        # The pool would take it for a task's time limit, and write a traceback.
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    except Exception:
        # Celery would go on to swallow tasks.
        log.exception("slot cannot start")
        _end_worker()


def _close(**_: Any) -> None:
    if _slot.cache_info().currsize:
        _slot().close()


def _set_up_logging(**_: Any) -> None:
    """Any receiver keeps Celery from setting up its own log format."""
    get_multiprocessing_logger().propagate = True  # The pool would write plain text.


execute = shared_task(name=TASK, bind=True)(_execute)
signals.worker_process_init.connect(_open)
signals.worker_process_shutdown.connect(_close)
signals.setup_logging.connect(_set_up_logging)
