"""Runs a bundle's spec again on a server, and compares the results."""

import os
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from optsweep_core.bundles.archive import Archive
from optsweep_core.bundles.verification import Verification, compare_bundles
from optsweep_core.domain.components import described
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.limits import UNLIMITED
from optsweep_core.domain.text.labels import listed

if TYPE_CHECKING:
    from optsweep.client import Client


def verify_bundle(client: Client, file: str | os.PathLike[str], *, progress: bool) -> Verification:
    """Both of its sweeps are deleted afterwards. The bundle's data sets stay."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))

        def exported(sweep: int) -> Archive:
            path = client.export_bundle(sweep, folder / f"{sweep}.zip")
            return Archive(stack.enter_context(path.open("rb")), UNLIMITED)

        imported = client.import_bundle(file)
        stack.callback(client.delete, imported)
        # The server's copy names the data sets as the fresh runs will.
        bundled = exported(imported.id)
        offered = {
            info.plugin_key for info in (*client.optimizers(), *client.models()) if info.plugin
        }
        needed = map(described, bundled.manifest.plugins)
        if lacking := [info.name for info in needed if info.plugin_key not in offered]:
            cause = f"The bundle's runs need the code of {listed(lacking)}, which no bundle holds"
            raise Invalid(cause, fix="Give its author's file with --plugin, if you trust it")
        fresh = client.submit(imported.spec | {"reuse": False, "hardware": None})
        stack.callback(client.delete, fresh)
        client.wait(fresh, progress=progress)
        return compare_bundles(bundled, exported(fresh.id))
