"""A background chore that outlasts any error."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog

from optsweep_core.storage.faults import OUTAGE, details

log = structlog.get_logger()

RETRY_SECONDS = 0.5


@contextmanager
def repeating(name: str, tick: Callable[[], float]) -> Iterator[Callable[[], None]]:
    """Call `tick` in a thread, pausing for the seconds that it returns. Yields a way to wake it."""
    wake, closed = threading.Event(), threading.Event()

    def repeat() -> None:
        told = None
        while not closed.is_set():
            try:
                pause, told = tick(), None
            except Exception as error:
                text = details(error) if isinstance(error, OUTAGE) else repr(error)[:300]
                if text != told:
                    log.warning(f"{name} will try again", error=text)
                pause, told = RETRY_SECONDS, text
            wake.wait(pause)
            wake.clear()

    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    try:
        yield wake.set
    finally:
        closed.set()
        wake.set()
        thread.join(1.0)
