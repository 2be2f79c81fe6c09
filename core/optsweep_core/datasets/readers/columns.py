"""Finds the columns that the user means, however their names were typed."""

import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from optsweep_core.datasets.readers.sheets import Mask, Sheet
from optsweep_core.domain.errors import Invalid, nearest, shown
from optsweep_core.domain.service.datasets import UploadOptions

LONGEST_NAME = 200
# What pandas and R call the column of row labels that they write.
ROW_LABELS = re.compile(r"|Unnamed: 0|__index_level_\d+__")


@dataclass(frozen=True)
class Choice:
    """The columns to read, by position: the features in order, then the target."""

    indices: list[int]
    names: list[str]
    required: Mask
    """Named by the user, so to be refused, not left out, if it is of no use."""
    categorical: Mask
    all_names: list[str]
    left_out: dict[int, str]
    """The other columns of the file, each with the reason."""
    unit: str


def folded(name: str) -> str:
    """Equal for names that differ only in case, spaces, underscores or the form of a letter."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", "").split())


def label(text: str) -> str:
    """A name on one line, and of a length that a report can hold."""
    return unicodedata.normalize("NFC", " ".join(text.replace("\0", " ").split()))[:LONGEST_NAME]


def choose(sheet: Sheet, options: UploadOptions) -> Choice:
    index = _Index(sheet)
    if (wanted := sheet.target or options.target) is None:
        raise Invalid("it is missing", field="target", fix=nearest("", index.names))
    target, *others = index.find(wanted, "target")
    if others:
        cause = f"{shown(wanted)} has {len(others) + 1} columns"
        raise Invalid(cause, field="target", fix=f"Name one, such as {index.names[target]!r}")
    named = index.find_all(options.features, "features")
    excluded = set(index.find_all(options.exclude, "exclude"))
    categorical = set(index.find_all(options.categorical, "categorical"))
    for field, columns in (("features", named), ("exclude", excluded)):
        if target in columns:
            cause = f"{shown(index.names[target])} is the target"
            raise Invalid(cause, field=field, fix=f"Remove it from `{field}`")

    required = {target, *(named or categorical)}
    left_out: dict[int, str] = {}
    for column, name in enumerate(sheet.names):
        if column in excluded:
            left_out[column] = "Named in `exclude`."
        elif named and column not in required:
            left_out[column] = "Not among the `features`."
        elif column in sheet.unusable:
            if column in required:
                cause = f"{shown(name)} {sheet.unusable[column]}"
                raise Invalid(cause, field="file", fix="Save it as numbers, or choose another")
            left_out[column] = f"It {sheet.unusable[column]}."
        elif column not in required and ROW_LABELS.fullmatch(name) and (name or column == 0):
            left_out[column] = "Taken for row labels. To use it, name it in `features`."
    features = named or range(len(sheet.names))
    indices = [*(c for c in features if c != target and c not in left_out), target]
    return Choice(
        indices,
        names=[index.names[column] for column in indices],
        required=np.array([column in required for column in indices]),
        categorical=np.array([column in categorical for column in indices]),
        all_names=index.names,
        left_out=left_out,
        unit=sheet.unit,
    )


class _Index:
    def __init__(self, sheet: Sheet) -> None:
        labels = [label(name) or f"column_{n}" for n, name in enumerate(sheet.names, 1)]
        counts = Counter(labels)
        self.names = [
            f"{name} (column {n})" if counts[name] > 1 else name for n, name in enumerate(labels, 1)
        ]
        self._exact = sheet.groups | {name: [column] for column, name in enumerate(self.names)}
        self._loose: dict[str, list[str]] = defaultdict(list)
        for name in self._exact:
            self._loose[folded(name)].append(name)
        for name, unique in zip(labels, self.names, strict=True):
            if name != unique:
                self._loose[folded(name)].append(unique)

    def find(self, name: str, field: str) -> list[int]:
        if columns := self._exact.get(label(name)):
            return columns
        match self._loose.get(folded(name), []):
            case []:
                cause = f"the file has no column {shown(name)}"
                raise Invalid(cause, field=field, fix=nearest(name, self._exact))
            case [only]:
                return self._exact[only]
            case several:
                cause = f"{shown(name)} fits {len(several)} columns"
                raise Invalid(cause, field=field, fix=nearest("", several))

    def find_all(self, entries: list[str], field: str) -> list[int]:
        """An entry is a name, or failing that, names between commas."""
        names = []
        for entry in entries:
            for name in [entry] if folded(entry) in self._loose else entry.split(","):
                if name.strip():
                    names.append(name)
        found = (self.find(name, field) for name in dict.fromkeys(names))
        return list(dict.fromkeys(column for group in found for column in group))
