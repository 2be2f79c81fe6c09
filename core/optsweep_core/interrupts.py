"""Lets long numerical work be stopped between its pieces, as when its sweep is cancelled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_should_stop: ContextVar[Callable[[], bool] | None] = ContextVar("should_stop", default=None)


class Stopped(Exception):
    """The work was asked to stop."""


@contextmanager
def stoppable(should_stop: Callable[[], bool] | None) -> Iterator[None]:
    """Within this block, `stop_if_asked` puts its question to `should_stop`."""
    token = _should_stop.set(should_stop)
    try:
        yield
    finally:
        _should_stop.reset(token)


def stop_if_asked() -> None:
    should_stop = _should_stop.get()
    if should_stop is not None and should_stop():
        raise Stopped
