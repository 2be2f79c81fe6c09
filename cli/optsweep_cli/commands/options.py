"""The arguments that commands share, and the client that they lead to."""

import gc
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any
lazy from importlib.metadata import entry_points

from typer import Argument, Option

from optsweep_core.domain.errors import Invalid, shown
lazy from optsweep.client import Client
lazy from optsweep.embedded import local
lazy from optsweep.specs import SpecText, load_spec

Server = Annotated[
    str | None,
    Option(
        envvar="OPTSWEEP_SERVER",
        metavar="URL",
        help="The server to use, in place of the local data folder.",
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
SweepId = Annotated[int, Argument(metavar="SWEEP", min=1, help="The sweep's id.")]
SweepIds = Annotated[str, Argument(metavar="SWEEP", help="The sweep's id, or several, as in 1,2.")]
Workers = Annotated[
    int | None,
    Option(min=1, metavar="N", help="Local processes. By default one a CPU, up to 16."),
]
Spec = Annotated[
    str, Argument(metavar="SPEC", help="A YAML or JSON file, a preset's name, or - for stdin.")
]
Plugins = Annotated[
    list[Path] | None,
    Option(
        "--plugin",
        metavar="FILE",
        exists=True,
        dir_okay=False,
        help="A Python file with optimizers or models of your own. May be repeated.",
    ),
]
Target = Annotated[
    str | None, Option(metavar="COLUMN", help="The column of the data file to predict.")
]
Reading = Annotated[
    list[str] | None,
    Option(
        "--read",
        metavar="OPTION=VALUE",
        help="How to read the data file: exclude=id,date or decimal=comma, say. May be repeated.",
    ),
]
Filters = Annotated[
    list[str] | None,
    Argument(metavar="[NAME=VALUE]...", help="Filters, such as optimizer=adam lr=0.1,0.01."),
]


def pairs(words: Sequence[str] | None) -> dict[str, Any]:
    """`NAME=VALUE` words, as each name's list of values."""
    found: dict[str, list[str]] = {}
    for word in words or ():
        name, equals, value = word.partition("=")
        if not (name and equals):
            raise Invalid(f"{shown(word)} is not NAME=VALUE", fix="Write it as in lr=0.1")
        found.setdefault(name.strip().replace("-", "_"), []).append(value)
    return found


def upload_options(target: str | None, reading: Sequence[str] | None) -> dict[str, Any]:
    return pairs(reading) | ({"target": target} if target else {})


def read_spec(reference: str) -> SpecText:
    return SpecText.read(sys.stdin.buffer, Path()) if reference == "-" else load_spec(reference)


def connect(
    server: str | None,
    *,
    workers: int | None = 0,
    plugins: Sequence[Path] | None = None,
    gpus: bool | Callable[[], bool] = False,
) -> AbstractContextManager[Client]:
    # A command is mostly imports, which make many objects and no garbage.
    gc.set_threshold(200_000)
    if not server:
        return local(workers, plugins=plugins or (), gpus=gpus)
    if plugins:
        fix = "Leave out --server and OPTSWEEP_SERVER, or have the admin install the plug-in"
        raise Invalid("a server never takes code", field="--plugin", fix=fix)
    return Client(server)


def connect_with_plugins(
    server: str | None, plugins: Sequence[Path] | None
) -> AbstractContextManager[Client]:
    """Only a worker can describe a plug-in, so locally one is started if there are any."""
    needed = not server and (
        plugins or {"optsweep.optimizers", "optsweep.models"} & entry_points().groups
    )
    return connect(server, workers=1 if needed else 0, plugins=plugins)
