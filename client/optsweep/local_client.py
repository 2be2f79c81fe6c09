"""The client that `optsweep.local` yields."""

import threading
import time
from collections.abc import Iterator

from optsweep.client import Client, SweepLike
from optsweep.specs import SpecLike
from optsweep_cli.hosting.local import LocalServer
from optsweep_core.analysis.registry import warm_up
from optsweep_core.domain.errors import DiskFull, Invalid, Unavailable
from optsweep_core.domain.service.replies import Sweep
from optsweep_core.storage.faults import FULL

# Long enough for a worker that died to be replaced, with torch to load.
REPLACEMENT_SECONDS = 60


class LocalClient(Client):
    """No other worker may ever come, so it never waits for a run that its own cannot serve."""

    def __init__(self, server: LocalServer, *, has_workers: bool) -> None:
        super().__init__(server.url, server.token)
        self._server, self._has_workers = server, has_workers
        self._warming = threading.Thread(target=warm_up)

    def close(self) -> None:
        super().close()
        if self._warming.is_alive():
            self._warming.join()

    def submit(self, spec: SpecLike, *, idempotency_key: str | None = None) -> Sweep:
        sweep = super().submit(spec, idempotency_key=idempotency_key)
        if self._has_workers and sweep.blocked and sweep.waits_for == "worker":
            if not self.cancel(sweep).counts.done:
                self.delete(sweep)
            fix = "Change the spec, or send it to a server that has such a worker"
            raise Invalid(sweep.blocked.removesuffix("."), fix=fix)
        return sweep

    def _follow(self, sweep: SweepLike, deadline: float, *, lively: bool) -> Iterator[Sweep]:
        if self._has_workers:
            self._server.turn_to(sweep.id if isinstance(sweep, Sweep) else int(sweep))
            # Figures are likely to be next, and until the runs end this process is idle.
            if self._warming.ident is None:
                self._warming.start()
        served_at = time.monotonic()
        for latest in super()._follow(sweep, deadline, lively=lively):
            if self._has_workers and latest.waits_for == "disk":
                raise DiskFull(FULL[0], fix=FULL[1])
            if not self._has_workers or latest.waits_for != "worker" or latest.counts.running:
                served_at = time.monotonic()
            elif time.monotonic() - served_at > REPLACEMENT_SECONDS:
                raise Unavailable(str(latest.blocked).removesuffix("."))
            yield latest
