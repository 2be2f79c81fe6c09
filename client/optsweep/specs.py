"""A spec as a user gives it: a dict, a file or a preset's name, perhaps naming local data files."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from optsweep_core.domain.errors import Invalid, NotFound, TooLarge, nearest, shown
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.presets import preset_names, preset_text
from optsweep_core.domain.specs.documents import check_spec_size, load_document
from optsweep_core.domain.specs.factors import FACTORS
from optsweep_core.domain.specs.levels import parse_levels

# A server may raise its limit, but a file past this one is something else than a spec.
FAR_TOO_LARGE = Limits(max_spec_bytes=2**26)
DATA_ENDINGS = (
    ".csv",
    ".tsv",
    ".txt",
    ".parquet",
    ".npz",
    ".libsvm",
    ".svm",
    ".xlsx",
    ".arff",
    ".npy",
    ".mat",
)

Upload = Callable[[Path, dict[str, Any]], str]
"""Takes a file and its options, and gives the name of the data set."""


@dataclass(frozen=True)
class SpecText:
    content: bytes
    """Sent as it is, so that the server's errors speak of what was typed."""
    document: dict[str, Any]
    folder: Path
    """Where the relative paths of its data files start."""

    @classmethod
    def read(cls, file: BinaryIO, folder: Path) -> SpecText:
        content = file.read(FAR_TOO_LARGE.max_spec_bytes + 1)
        check_spec_size(len(content), FAR_TOO_LARGE)
        return cls.parse(content, folder)

    @classmethod
    def parse(cls, content: bytes, folder: Path) -> SpecText:
        try:
            return cls(content, load_document(content, Limits()), folder)
        except TooLarge:
            return cls(content, {}, folder)

    @property
    def wants_gpu(self) -> bool:
        given = self.document.get("device", "cpu")
        return "cuda" in parse_levels(given, FACTORS["device"], "device").values()

    def with_uploads(self, upload: Upload, options: Mapping[str, Any]) -> SpecText:
        """The spec with each local file uploaded and named. `options` override each file's own."""
        given = self.document.get("dataset")
        entries = given if isinstance(given, list) else [given]
        files = [self._data_file(entry) for entry in entries]
        if not any(files):
            if options:
                fix = "Name one, as in `dataset: wine.csv`, relative to the spec"
                raise Invalid("the spec has no data file for it", field=min(options), fix=fix)
            return self
        names = []
        for entry, file in zip(entries, files, strict=True):
            names.append(upload(file[0], file[1] | dict(options)) if file else entry)
        document = self.document | {"dataset": names if isinstance(given, list) else names[0]}
        return SpecText(_json(document), document, self.folder)

    def _data_file(self, entry: object) -> tuple[Path, dict[str, Any]] | None:
        keys = entry if isinstance(entry, dict) else {"file": entry}
        options = {str(key): value for key, value in keys.items()}
        name = options.pop("file", None)
        if isinstance(name, str) and os.path.isfile(path := self.folder / _expanded(name)):  # noqa: PTH113 - never raises
            return path, options
        if isinstance(entry, dict) and not isinstance(name, str):
            fix = "Write it as {file: wine.csv, target: quality}"
            raise Invalid("this entry names no file", field="dataset", fix=fix)
        if isinstance(name, str) and (
            isinstance(entry, dict) or "/" in name or name.lower().endswith(DATA_ENDINGS)
        ):
            fix = f"A relative path starts at {self.folder.resolve()}"
            raise Invalid(f"there is no file {shown(name)}", field="dataset", fix=fix)
        return None


SpecLike = Mapping[str, Any] | str | os.PathLike[str] | SpecText


def load_spec(spec: SpecLike) -> SpecText:
    """A file wins over a preset of the same name."""
    if isinstance(spec, SpecText):
        return spec
    if isinstance(spec, Mapping):
        return SpecText.parse(_json(spec), Path())
    path = _expanded(spec)
    try:
        with path.open("rb") as file:
            return SpecText.read(file, path.parent)
    except OSError as error:
        if isinstance(spec, str) and spec in preset_names():
            return SpecText.parse(preset_text(spec).encode(), Path())
        if not isinstance(error, FileNotFoundError):
            raise Invalid(f"The spec {shown(str(spec))} cannot be read: {error.strerror}") from None
        neighbours = [str(file) for file in path.parent.glob("*") if file.suffix == path.suffix]
        fix = nearest(spec, [*preset_names(), *(neighbours if path.suffix else [])])
        raise NotFound(f"There is no spec file or preset {shown(str(spec))}", fix=fix) from None


def _expanded(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path's raises for an unknown user


def plain(value: Any) -> Any:
    """NumPy's and torch's values, paths and ranges, as JSON has them."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        if hasattr(value, "__len__") and len(value) > Limits().max_runs:  # type: ignore[arg-type]
            raise TooLarge("A list in the spec is longer than any sweep", fix="Give fewer values")
        return list(value)
    return value


def _json(document: Mapping[str, Any]) -> bytes:
    def convert(value: Any) -> Any:
        if (converted := plain(value)) is value:
            raise TypeError(f"{shown(value)} is not a number, a word or a list")
        return converted

    try:
        return json.dumps(document, default=convert).encode()
    except (TypeError, ValueError) as error:
        raise Invalid(f"The spec cannot be written as JSON: {error}") from None
