"""Commands that start, follow and control sweeps."""

import sys
from typing import Annotated

import typer
from typer import Option

from optsweep_cli.commands import options
from optsweep_cli.commands.exits import exit_unless_done
from optsweep_cli.commands.options import Json, Server, SweepId, connect
lazy from optsweep.client import Client
lazy from optsweep.terminal import tally
lazy from optsweep_cli.commands.output import (
    moment_text,
    remark,
    show,
    show_indented,
    show_json,
    show_table,
)
lazy from optsweep_cli.commands.views import (
    remark_failures,
    remark_if_blocked,
    show_sweep,
    upload_data,
)
lazy from optsweep_core.domain.limits import size_text
lazy from optsweep_core.domain.service.replies import Sweep
lazy from optsweep_core.domain.text.labels import counted

Wait = Annotated[bool, Option("--wait", help="Follow the sweep until it ends.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask first.")]


def plan(
    spec: options.Spec,
    plugins: options.Plugins = None,
    target: options.Target = None,
    reading: options.Reading = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Count a spec's runs and warn of flaws in its design. Nothing runs."""
    given = options.read_spec(spec)
    with options.connect_with_plugins(server, plugins) as client:
        found = client.plan(upload_data(client, given, options.upload_options(target, reading)))
    if as_json:
        return show_json(found)
    memory, disk = size_text(found.memory_bytes), size_text(found.disk_bytes)
    show(f"{found.name}: {counted(found.total, 'run')}.")
    show(f"The largest needs {memory} of memory, and the results about {disk} of disk.")
    for warning in found.warnings:
        show()
        show(f"{warning.code.replace('_', ' ')} ({counted(warning.runs, 'run')})", "bold yellow")
        show_indented(warning.message)
    return None if found.warnings else show("No warnings.")


def submit(
    spec: options.Spec,
    wait: Wait = False,
    target: options.Target = None,
    reading: options.Reading = None,
    key: Annotated[
        str | None, Option(metavar="TEXT", help="Submitting again with this key starts nothing.")
    ] = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Queue a sweep and print its id."""
    given = options.read_spec(spec)
    with connect(server) as client:
        ready = upload_data(client, given, options.upload_options(target, reading))
        sweep = client.submit(ready, idempotency_key=key)
        if not as_json:
            print(sweep.id, flush=True)
        remark_if_blocked(sweep, server)
        if wait:
            sweep = client.wait(sweep)
            remark_failures(client, sweep)
    remark(tally(sweep), label=f"Sweep {sweep.id}, {sweep.name}:", style="bold")
    if as_json:
        show_json(sweep)
    if wait:
        exit_unless_done(sweep.state)


def list_(
    name: Annotated[str | None, Option(metavar="TEXT", help="Only with this in the name.")] = None,
    owner: Annotated[str | None, Option(metavar="NAME", help="Only this owner's.")] = None,
    state: Annotated[
        str | None, Option(help="pending, running, done, failed or cancelled.")
    ] = None,
    optimizer: Annotated[str | None, Option(metavar="NAME", help="Only with this one.")] = None,
    dataset: Annotated[str | None, Option(metavar="NAME", help="Only on this data set.")] = None,
    limit: Annotated[int, Option(min=1, metavar="N", help="At most so many.")] = 20,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """List sweeps, newest first."""
    filters = {
        "name": name,
        "owner": owner,
        "state": state,
        "optimizer": optimizer,
        "dataset": dataset,
    }
    with connect(server) as client:
        sweeps = client.sweeps(limit=limit + 1, **filters)
    if as_json:
        show_json(sweeps[:limit])
    elif not sweeps:
        remark(
            "No sweep matches."
            if any(filters.values())
            else "There are no sweeps. `optsweep run paper` makes one."
        )
    else:
        rows = [
            [
                sweep.id,
                sweep.name,
                "blocked" if sweep.blocked else sweep.state,
                f"{sweep.counts.done:,}/{sweep.total:,}",
                sweep.owner,
                moment_text(sweep.created_at),
            ]
            for sweep in sweeps[:limit]
        ]
        show_table(["id", "name", "state", "done", "owner", "created"], rows, numbers=(0, 3))
    if sweeps[limit:]:
        remark("There are older sweeps. Raise --limit to see them.")


def status(sweep: SweepId, server: Server = None, as_json: Json = False) -> None:
    """Show where a sweep stands, and why any run failed."""
    with connect(server) as client:
        _present(client, client.sweep(sweep), as_json)


def watch(sweep: SweepId, server: Server = None, as_json: Json = False) -> None:
    """Follow a sweep until it ends. Ctrl-C leaves it running."""
    with connect(server) as client:
        _present(client, ended := client.wait(sweep), as_json)
    exit_unless_done(ended.state)


def cancel(sweep: SweepId, server: Server = None, as_json: Json = False) -> None:
    """Cancel a sweep's unfinished runs. Finished ones are kept."""
    with connect(server) as client:
        _present(client, client.cancel(sweep), as_json)


def retry(sweep: SweepId, wait: Wait = False, server: Server = None, as_json: Json = False) -> None:
    """Queue a sweep's failed and cancelled runs again."""
    with connect(server) as client:
        latest = client.retry(sweep)
        remark_if_blocked(latest, server)
        _present(client, latest := client.wait(sweep) if wait else latest, as_json)
    if wait:
        exit_unless_done(latest.state)


def delete(sweep: SweepId, yes: Yes = False, server: Server = None, as_json: Json = False) -> None:
    """Delete a sweep and its results."""
    with connect(server) as client:
        doomed = client.sweep(sweep)
        what = f"sweep {doomed.id}, {doomed.name!r}, with {doomed.counts.done:,} finished runs"
        confirm_deletion(what, yes)
        client.delete(sweep)
    report_deletion(what, sweep, as_json)


def confirm_deletion(what: str, yes: bool) -> None:
    """Only a person at a terminal is asked."""
    if not yes and sys.stdin.isatty():
        typer.confirm(f"Delete {what}?", abort=True, err=True)


def report_deletion(what: str, identity: int | str, as_json: bool) -> None:
    remark(f"Deleted {what}.")
    if as_json:
        show_json({"deleted": identity})


def _present(client: Client, sweep: Sweep, as_json: bool) -> None:
    if as_json:
        show_json(sweep)
    else:
        show_sweep(sweep)
        remark_failures(client, sweep)
