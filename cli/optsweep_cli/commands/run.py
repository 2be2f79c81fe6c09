"""`optsweep run`: from a spec to tables and figures, in one command."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated

from typer import Option

from optsweep_cli.commands import options
from optsweep_cli.commands.exits import Signals, exit_unless_done
from optsweep_core.domain.errors import Invalid, UserError
lazy from optsweep.client import Client
lazy from optsweep.specs import SpecText
lazy from optsweep.terminal import tally
lazy from optsweep_cli.commands import folder, report, views
lazy from optsweep_cli.commands.output import remark
lazy from optsweep_core.domain.service.replies import Sweep
lazy from optsweep_core.domain.text.labels import counted


def run(
    spec: options.Spec,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="DIR", help="For the files. By default, results/NAME-ID."),
    ] = None,
    workers: options.Workers = None,
    plugins: options.Plugins = None,
    target: options.Target = None,
    reading: options.Reading = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Run a sweep, print its tables, and write its figures and runs."""
    if server and workers:
        raise Invalid("a server has its own", field="--workers", fix="Leave it out")
    signals = Signals()
    given = cache(lambda: options.read_spec(spec))
    with options.connect(
        server, workers=workers, plugins=plugins, gpus=lambda: given().wants_gpu
    ) as client:
        folder.check_writable(out)
        ready = views.upload_data(client, given(), options.upload_options(target, reading))
        sweep = _run_to_the_end(client, ready, signals, remote=bool(server))
        views.remark_failures(client, sweep)
        report.present(client, sweep, out, as_json=as_json)
    exit_unless_done(sweep.state)


def _run_to_the_end(client: Client, spec: SpecText, signals: Signals, *, remote: bool) -> Sweep:
    """A signal cancels the runs that are left."""
    sweep = None
    try:
        # A sweep that is accepted must be known, or it could not be cancelled.
        with signals.held():
            sweep = client.submit(spec)
        plan = client.plan(spec)
        size, warnings = counted(plan.total, "run"), plan.warnings
        size = size if sweep.search == "grid" else f"a search of up to {size}"
        remark(size, label=f"Sweep {sweep.id}, {sweep.name}:", style="bold")
        if warnings:
            remark("`optsweep plan` gives them in full.", label="Warnings on the design:")
        for warning in warnings:
            remark(re.split(r"[.:](?: |$)", warning.message)[0] + ".", label="-")
        return client.wait(sweep)
    except (SystemExit, OSError, UserError) as stop:
        # A server that is out of reach keeps the sweep, for `optsweep watch` to find again.
        if sweep and not (isinstance(stop, UserError) and remote):
            with signals.held(), suppress(OSError):
                sweep = client.cancel(sweep)
                kept = "Finished runs are kept, and the next run of this spec reuses them."
                remark(f"{tally(sweep)}. {kept}", label=f"Sweep {sweep.id} is cancelled:")
        raise
