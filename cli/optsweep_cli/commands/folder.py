"""The folder that `optsweep run` writes, in which no earlier result is ever overwritten."""

import itertools
import json
import re
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from optsweep_cli.commands.output import remark
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.service.replies import Sweep

RESULTS = Path("results")
MANIFEST = "sweep.json"


def check_writable(out: Path | None) -> None:
    """Find out now, and not after an hour of runs."""
    wanted = (out or RESULTS).absolute()
    nearest = next(folder for folder in (wanted, *wanted.parents) if folder.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        cause = f"nothing can be written in {nearest}: {error.strerror}"
        raise Invalid(cause, field="--out", fix="Name another folder") from None


def write(out: Path | None, sweep: Sweep, files: Mapping[str, bytes]) -> Path:
    if out is None:
        stem = "-".join(re.findall(r"\w+", sweep.name))[:50] or "sweep"
        out = _new_folder(RESULTS / f"{stem}-{sweep.id}")
    out.mkdir(parents=True, exist_ok=True)
    _set_aside(out, [*files, MANIFEST])
    manifest = json.dumps(sweep.model_dump(mode="json") | {"files": list(files)}, indent=2)
    for name, content in {MANIFEST: manifest.encode(), **files}.items():
        (out / name).write_bytes(content)
    return out


def _new_folder(wanted: Path) -> Path:
    """Two servers may both have a sweep 1."""
    for number in itertools.count(1):
        folder = wanted.with_name(f"{wanted.name}.{number}") if number > 1 else wanted
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    return folder


def _set_aside(out: Path, coming: Iterable[str]) -> None:
    """An earlier sweep's files all go together, so that a folder never mixes two sweeps."""
    names = set(coming)
    with suppress(OSError, ValueError, LookupError, TypeError):
        names |= set(json.loads((out / MANIFEST).read_bytes())["files"])
    if earlier := [file for file in out.iterdir() if file.name in names]:
        aside = _new_folder(out / "earlier")
        for file in earlier:
            file.rename(aside / file.name)
        remark(f"The results that were in {out} are now in {aside}.", label="Note:")


def unused_name(stem: str, ending: str) -> Path:
    """A file in the working folder that is not there yet."""
    numbered = (Path(f"{stem}.{number}.{ending}") for number in itertools.count(2))
    names = itertools.chain([Path(f"{stem}.{ending}")], numbered)
    return next(file for file in names if not file.exists())
