"""Commands that read a bundle. `optsweep export` writes one."""

import os
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from optsweep_cli.commands.exits import INCOMPLETE, Signals
from optsweep_cli.commands.options import Json, Plugins, Server, Workers, connect
lazy from optsweep_cli.commands.output import remark, show, show_json, show_table
lazy from optsweep_cli.commands.views import show_sweep
lazy from optsweep_core.bundles.verification import Verification
lazy from optsweep_core.domain.text.cells import measure_text
lazy from optsweep_core.domain.text.labels import counted

DIFFERENCES_SHOWN = 20

Bundle = Annotated[
    Path,
    typer.Argument(metavar="FILE.zip", exists=True, dir_okay=False, help="From `optsweep export`."),
]


def import_(file: Bundle, server: Server = None, as_json: Json = False) -> None:
    """Store a bundle's sweep. Nothing in it is executed."""
    with connect(server) as client:
        sweep = client.import_bundle(file)
    return show_json(sweep) if as_json else show_sweep(sweep)


def verify(
    file: Bundle,
    workers: Workers = None,
    plugins: Plugins = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Run a bundle's sweep afresh, and report where results differ."""
    Signals()
    with ExitStack() as stack:
        if not server:
            # A stranger's bundle leaves nothing in the data folder.
            os.environ["OPTSWEEP_DATA_DIR"] = stack.enter_context(TemporaryDirectory())
            os.environ.pop("OPTSWEEP_DATABASE_URL", None)
        client = stack.enter_context(connect(server, workers=workers, plugins=plugins, gpus=True))
        found = client.verify(file)
    show_json(found) if as_json else _show(found)
    if found.differing or not found.compared:
        raise typer.Exit(INCOMPLETE)


def _show(found: Verification) -> None:
    if found.differing:
        rows = [
            [
                one.run,
                one.optimizer,
                one.seed,
                one.field,
                measure_text(one.bundled, 9),
                measure_text(one.fresh, 9),
            ]
            for one in found.differences[:DIFFERENCES_SHOWN]
        ]
        show_table(
            ["run", "optimizer", "seed", "first difference", "bundle", "fresh"],
            rows,
            numbers=(0, 2, 4, 5),
        )
        show(f"Results differ in {found.differing:,} of {counted(found.compared, 'run')}.", "bold")
    elif found.compared:
        show(f"All results agree, to rounding: {counted(found.compared, 'run')}.", "bold")
    if found.not_done:
        show(f"Not compared, having no result in the bundle: {counted(found.not_done, 'run')}.")
    for name, (then, now) in found.versions.items():
        remark(f"{name} was {then}, and is {now}.", label="Version:")
