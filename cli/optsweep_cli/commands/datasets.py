"""`optsweep datasets`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from optsweep_cli.commands import options
from optsweep_cli.commands.options import Json, Server, connect
from optsweep_cli.commands.sweeps import Yes, confirm_deletion, report_deletion
lazy from optsweep_cli.commands.output import remark, show_json, show_table
lazy from optsweep_cli.commands.views import show_dataset, show_preview
lazy from optsweep_core.domain.service.datasets import Dataset
lazy from optsweep_core.domain.text.cells import measure_text

app = typer.Typer()
DataFile = Annotated[
    Path, Argument(exists=True, dir_okay=False, help="CSV, Excel, ARFF, LIBSVM or the like.")
]
Reference = Annotated[str, Argument(metavar="DATASET", help="Its name or id.")]


@app.callback(invoke_without_command=True)
def datasets(context: typer.Context, server: Server = None, as_json: Json = False) -> None:
    """List, preview, upload, show and delete data sets."""
    if context.invoked_subcommand is None:
        list_(server, as_json)
    elif as_json or (server or None) != (os.environ.get("OPTSWEEP_SERVER") or None):
        context.fail(f"Put --server and --json after `{context.invoked_subcommand}`.")


@app.command("list")
def list_(server: Server = None, as_json: Json = False) -> None:
    """List the data sets, newest first."""
    with connect(server) as client:
        found = client.datasets()
    if as_json:
        show_json(found)
    elif not found:
        remark("There are no data sets. `optsweep datasets upload FILE --target COLUMN` adds one.")
    else:
        rows = [
            [
                one.name,
                *map(measure_text, (one.n_samples, one.n_features, one.measured_condition_number)),
                one.target,
                one.owner,
            ]
            for one in found
        ]
        show_table(["name", "samples", "features", "κ", "target", "owner"], rows, numbers=(1, 2, 3))


@app.command()
def upload(
    file: DataFile,
    target: options.Target = None,
    name: Annotated[str | None, Option(help="By default, the file's name less its ending.")] = None,
    features: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="By default, all but the target.")
    ] = None,
    reading: options.Reading = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Store a data file, and say what became of each column and row."""
    given: dict[str, Any] = {"name": name, "features": features}
    given |= options.upload_options(target, reading)
    with connect(server) as client:
        _present(client.upload(file, **given), as_json)


@app.command()
def preview(
    file: DataFile, reading: options.Reading = None, server: Server = None, as_json: Json = False
) -> None:
    """Show a data file's columns, their types and first values. Nothing is stored."""
    with connect(server) as client:
        found = client.preview(file, **options.upload_options(None, reading))
    (show_json if as_json else show_preview)(found)


@app.command()
def show(dataset: Reference, server: Server = None, as_json: Json = False) -> None:
    """Show a data set's measures, and how its file was read."""
    with connect(server) as client:
        _present(client.dataset(dataset), as_json)


@app.command()
def delete(
    dataset: Reference, yes: Yes = False, server: Server = None, as_json: Json = False
) -> None:
    """Delete a data set that no sweep uses."""
    with connect(server) as client:
        doomed = client.dataset(dataset)
        confirm_deletion(what := f"the data set {doomed.name!r}", yes)
        client.delete_dataset(doomed.id)
    report_deletion(what, doomed.id, as_json)


def _present(dataset: Dataset, as_json: bool) -> None:
    (show_json if as_json else show_dataset)(dataset)
