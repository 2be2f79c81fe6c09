"""Lets long numerical work be stopped between its pieces, as when its sweep is cancelled."""

import os
import sys
import traceback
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


@contextmanager
def ending_forks() -> Iterator[None]:
    """A child that users' code forks within this block ends with it, and never serves as a slot."""
    parent = os.getpid()
    try:
        yield
    finally:
        if os.getpid() != parent:
            error, status = sys.exception(), 0
            if isinstance(error, SystemExit):
                status = error.code if isinstance(error.code, int) else int(error.code is not None)
            elif error is not None and not isinstance(error, Stopped):
                traceback.print_exc()
                status = 1
            os._exit(status)


def stop_if_asked() -> None:
    should_stop = _should_stop.get()
    if should_stop is not None and should_stop():
        raise Stopped
