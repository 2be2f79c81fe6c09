"""How the command ends: its exit statuses, and what a signal does."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from optsweep_core.domain.errors import UserError

INCOMPLETE, REFUSED, NOT_FOUND, NOT_ALLOWED, CONFLICT, UNAVAILABLE = range(1, 7)
BY_HTTP_STATUS = {
    401: NOT_ALLOWED,
    403: NOT_ALLOWED,
    404: NOT_FOUND,
    409: CONFLICT,
    503: UNAVAILABLE,
    507: UNAVAILABLE,
}
STOPS = ("SIGINT", "SIGTERM", "SIGHUP")


def status_of(error: UserError) -> int:
    return BY_HTTP_STATUS.get(error.status, REFUSED)


def exit_unless_done(state: str) -> None:
    if state != "done":
        raise typer.Exit(INCOMPLETE)


class Signals:
    """Turns a request to stop into `SystemExit`, so that every clean-up runs."""

    def __init__(self) -> None:
        self._holding, self._held = False, 0
        for number in (getattr(signal, name) for name in STOPS if hasattr(signal, name)):
            # Under nohup, a hang-up is meant to change nothing.
            if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._stop)

    def _stop(self, number: int, _: object) -> None:
        if self._holding and not self._held:
            self._held = number
        else:
            raise SystemExit(128 + number)

    @contextmanager
    def held(self) -> Iterator[None]:
        """One signal waits for the end of this block. A second does not."""
        self._holding, self._held = True, 0
        try:
            yield
        finally:
            self._holding = False
        if self._held:
            raise SystemExit(128 + self._held)
