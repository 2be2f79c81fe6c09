"""A background chore that outlasts any error."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import structlog

log = structlog.get_logger()

RETRY_SECONDS = 0.5


@contextmanager
def repeating(name: str, tick: Callable[[], float]) -> Iterator[Callable[[], None]]:
    """Call `tick` in a thread, pausing for the seconds that it returns. Yields a way to wake it."""
    wake, closed = threading.Event(), threading.Event()

    def repeat() -> None:
        while not closed.is_set():
            try:
                pause = tick()
            except Exception as error:
                log.warning(f"{name} will try again", error=repr(error)[:300])
                pause = RETRY_SECONDS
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
