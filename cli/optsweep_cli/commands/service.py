"""Commands that run a server and its workers, or say what they offer."""

import os
from typing import Annotated

import typer
from typer import Argument, Option

from optsweep.extras import require_extras
from optsweep_cli.commands.options import Json, Plugins, Server, connect, connect_with_plugins
from optsweep_core.domain.errors import Invalid, NotFound, nearest, shown
from optsweep_core.machine import default_slots
lazy from optsweep_cli.commands.output import (
    moment_text,
    remark,
    show_fields,
    show_json,
    show_table,
)
lazy from optsweep_cli.commands.views import (
    show_model,
    show_models,
    show_optimizer,
    show_optimizers,
)
lazy from optsweep_cli.hosting.configuration import read_settings
lazy from optsweep_cli.hosting.serve import serve as run_server
lazy from optsweep_core.domain.components import ComponentInfo
lazy from optsweep_core.domain.limits import size_text
lazy from optsweep_core.domain.presets import preset_names, preset_text
lazy from optsweep_core.domain.values import squeezed
lazy from optsweep_worker.brokered.worker import run_worker


def serve(
    host: Annotated[str, Option(help="Beyond loopback, every call needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    workers: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Local processes, without a broker. By default one a CPU."),
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Migrate the database, then serve the API and the dashboard."""
    runs_here = workers != 0 and not os.environ.get("OPTSWEEP_BROKER_URL")
    require_extras("`optsweep serve`", "server", *(["worker"] if runs_here else []))
    if plugins and not runs_here:
        fix = "Give it to each `optsweep worker`"
        raise Invalid("only workers load code, and this server has none", field="--plugin", fix=fix)
    run_server(host, port, default_slots() if workers is None else workers, plugins or ())


def worker(
    device: Annotated[str, Option(help="cpu, or a card such as cuda:0.")] = "cpu",
    concurrency: Annotated[
        int | None, Option(min=1, metavar="N", help="Slots. By default one a CPU, or 1 on a GPU.")
    ] = None,
    exit_when_idle: Annotated[
        float | None, Option(min=0, metavar="SECONDS", help="End after so long without a run.")
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Run a Celery worker for the server on OPTSWEEP_BROKER_URL."""
    require_extras("`optsweep worker`", "worker")
    slots = concurrency or (default_slots() if device == "cpu" else 1)
    raise typer.Exit(run_worker(read_settings(), device, slots, plugins or (), exit_when_idle))


def workers(server: Server = None, as_json: Json = False) -> None:
    """List the worker slots: who is alive, on what, doing what."""
    with connect(server) as client:
        slots = client.workers()
    if as_json:
        return show_json(slots)
    rows = []
    for slot in slots:
        busy = (
            f"run {slot.run_id} of sweep {slot.sweep_id}, for {slot.owner}"
            if slot.run_id
            else "idle"
        )
        doing = busy if slot.alive else f"gone since {moment_text(slot.seen_at)}"
        memory = size_text(slot.memory_bytes)
        rows.append([f"{slot.host}:{slot.pid}", slot.device, slot.hardware, memory, doing])
    if rows:
        show_table(["slot", "device", "hardware", "memory", "doing"], rows, numbers=[3])
    return None if any(slot.alive for slot in slots) else remark("No worker is alive.")


def optimizers(
    name: Annotated[str | None, Argument(help="One to describe in full.")] = None,
    plugins: Plugins = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """List the optimizers, with family, options, memory and cost per step."""
    with connect_with_plugins(server, plugins) as client:
        known = client.optimizers()
    if name is None:
        return show_json(known) if as_json else show_optimizers(known)
    info = _named(name, known, "optimizer")
    return show_json(info) if as_json else show_optimizer(info)


def models(
    name: Annotated[str | None, Argument(help="One to describe in full.")] = None,
    plugins: Plugins = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """List the models, with their options."""
    with connect_with_plugins(server, plugins) as client:
        known = client.models()
    if name is None:
        return show_json(known) if as_json else show_models(known)
    info = _named(name, known, "model")
    return show_json(info) if as_json else show_model(info)


def schema(plugins: Plugins = None, server: Server = None) -> None:
    """Print the JSON Schema of a spec, for your editor to complete and check specs by."""
    with connect_with_plugins(server, plugins) as client:
        show_json(client.spec_schema())


def _named[Info: ComponentInfo](name: str, known: list[Info], noun: str) -> Info:
    for info in known:
        if squeezed(info.name) == squeezed(name):
            return info
    fix = nearest(name, [info.name for info in known])
    raise NotFound(f"There is no {noun} {shown(name)}", fix=fix)


def presets(
    name: Annotated[str | None, Argument(help="One to print, as a start for your own.")] = None,
) -> None:
    """List the specs that come with optsweep, or print one."""
    if name:
        print(preset_text(name), end="")
        return
    comments = {name: preset_text(name).partition("\nname:")[0] for name in preset_names()}
    show_fields({name: " ".join(text.replace("#", "").split()) for name, text in comments.items()})
