"""A client with a server and workers of its own, on the local data folder."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from optsweep.extras import require_extras
from optsweep_core.machine import default_slots
lazy from optsweep.client import Client
lazy from optsweep.local_client import LocalClient
lazy from optsweep_cli.hosting.local import local_server
lazy from optsweep_worker.local.pool import LocalPool

# More processes than this take longer to start than most local sweeps take to run.
MOST_BY_DEFAULT = 16


@contextmanager
def local(
    workers: int | None = None,
    *,
    plugins: Sequence[str | os.PathLike[str]] = (),
    gpus: bool | Callable[[], bool] = False,
) -> Iterator[Client]:
    """Yields a client. Its workers serve the sweep that it last submitted or waited for.

    `plugins` are Python files with optimizers or models. With `gpus`, each card gets a worker too;
    a function there is asked while the workers start. With no workers, nothing runs.
    """
    workers = min(default_slots(), MOST_BY_DEFAULT) if workers is None else workers
    work = "Running sweeps here" if workers else "Reading the local data folder"
    extras = ("server", "worker") if workers else ("server",)
    require_extras(work, *extras, otherwise=", or name a server with --server or OPTSWEEP_SERVER")
    with ExitStack() as stack:
        pool = None
        if workers:
            files = [Path(file).expanduser() for file in plugins]
            pool = LocalPool(workers, private=True, plugin_files=files)
            stack.enter_context(closing(pool))
        wanted = gpus() if callable(gpus) else gpus
        # The processes start while the server's modules load.
        server = stack.enter_context(local_server(pool, gpus=wanted))
        yield stack.enter_context(LocalClient(server, has_workers=pool is not None))
