"""An HTTP server with the chores that keep its runs moving."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import uvicorn

from optsweep_api.app import create_app
from optsweep_api.searches import Rounds
from optsweep_api.services import Services
from optsweep_core.domain.errors import Invalid
from optsweep_core.storage import workers
from optsweep_worker.chores import repeating
from optsweep_worker.local.pool import LocalPool
from optsweep_worker.local.supervisor import supervising
from optsweep_worker.recovery.cleaner import Cleaner
from optsweep_worker.recovery.janitor import Janitor
lazy from optsweep_worker.brokered.dispatcher import Dispatcher


class HttpServer(uvicorn.Server):
    def __init__(self, services: Services) -> None:
        self._services = services
        config = uvicorn.Config(
            create_app(services),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            timeout_keep_alive=30,
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._services.watcher.closed = True
        await super().shutdown(sockets)


def bind(host: str, port: int) -> socket.socket:
    """Take the port before anything else starts. Connections wait until the server is up."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        fix = "Choose another --host or --port"
        raise Invalid(f"Cannot listen on {host}:{port}: {error}", fix=fix) from None
    # Accepted connections inherit this. Without it, each reply waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def chores(services: Services, pool: LocalPool | None, *, dispatch: bool = False) -> Iterator[None]:
    db, settings = services.db, services.settings
    with ExitStack() as stack:
        stack.enter_context(repeating("janitor", Janitor(db, settings).tick))
        stack.enter_context(repeating("cleaner", Cleaner(db).tick))
        wake_searches = stack.enter_context(repeating("searches", Rounds(services).tick))
        wakers = [pool.wake_again] if pool else []
        if pool:
            stack.enter_context(supervising(db, settings, pool))
        if dispatch:
            dispatcher = stack.enter_context(closing(Dispatcher(db, settings)))
            wakers.append(stack.enter_context(repeating("dispatcher", dispatcher.tick)))

        def on_work(sweep_id: int) -> None:
            if pool:
                pool.wake(sweep_id)
                if pool.name:
                    workers.assign_pool(db, pool.name, sweep_id)
            on_round()
            wake_searches()

        def on_round() -> None:
            for wake in wakers:
                wake()

        services.on_work, services.on_round = on_work, on_round
        yield
