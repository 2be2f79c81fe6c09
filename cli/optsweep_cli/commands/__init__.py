"""The `optsweep` command.

A module that declares commands imports all but typer lazily, so that `--help` is quick.
"""

import gc
import os
import sys
from typing import Annotated
lazy from importlib.metadata import version

import typer

from optsweep_cli.commands import bundles, datasets, results, run, service, sweeps, tokens
from optsweep_cli.commands.exits import REFUSED, status_of
from optsweep_core.domain.errors import UserError
lazy from optsweep_cli.commands.output import remark

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    # Its tracebacks can show local variables, and a token is one.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
PANELS = {
    "Start a sweep": (run.run, sweeps.plan, sweeps.submit),
    "Follow and control sweeps": (
        sweeps.list_,
        sweeps.status,
        sweeps.watch,
        sweeps.cancel,
        sweeps.retry,
        sweeps.delete,
    ),
    "Read results": (
        results.summary,
        results.plot,
        results.overlay,
        results.runs,
        results.export,
        results.rows,
    ),
    "Move results": (bundles.import_, bundles.verify),
    "What a spec can name": (service.presets, service.schema, service.optimizers, service.models),
    "Run a server": (service.serve, service.worker, service.workers),
}
for panel, commands in PANELS.items():
    for command in commands:
        app.command(command.__name__.rstrip("_"), rich_help_panel=panel)(command)
app.add_typer(datasets.app, name="datasets", rich_help_panel="What a spec can name")
app.add_typer(tokens.app, name="token", rich_help_panel="Run a server")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"optsweep {version('optsweep')}")
        raise typer.Exit


@app.callback()
def optsweep(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the release.")
    ] = False,
) -> None:
    """Benchmark optimizers over sweeps of problems. Start with: optsweep run paper

    Commands work on the local data folder unless --server or OPTSWEEP_SERVER names a server.
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="optsweep")
    except UserError as error:
        place = f"Line {error.line}, " if error.line and error.field else ""
        _fail(f"{place}{error}", status_of(error))
    except OSError as error:
        if error.filename is None:
            raise
        _fail(f"{os.fsdecode(error.filename)}: {error.strerror}.", REFUSED)
    finally:
        # Spares the exit a search of every library for garbage.
        gc.freeze()


def _fail(message: str, status: int) -> None:
    remark(message, label="Error:", style="bold red")
    sys.exit(status)
