"""Finds the columns that the user means, however their names were typed."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from optsweep_core.datasets.readers.sheets import Sheet
from optsweep_core.datasets.readers.words import folded, label
from optsweep_core.domain.errors import Invalid, nearest, shown
from optsweep_core.domain.service.datasets import UploadOptions

# What pandas and R call the column of row labels that they write.
ROW_LABELS = re.compile(r"|row[._]?names|Unnamed: 0|__index_level_\d+__")


@dataclass(frozen=True)
class Choice:
    """The columns to read, by position: the features in order, then the target."""

    indices: list[int]
    names: list[str]
    required: set[int]
    """Named by the user, so to be refused, not left out, if it is of no use."""
    categorical: set[int]
    all_names: list[str]
    left_out: dict[int, str]
    """The other columns of the file, each with the reason."""
    unit: str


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
    categorical |= sheet.categorical - {target}
    left_out: dict[int, str] = {}
    for column, name in enumerate(sheet.names):
        if column in excluded:
            left_out[column] = "Named in `exclude`."
        elif named and column not in required:
            left_out[column] = "Not among the `features`."
        elif column in required and column in sheet.unusable:
            cause = f"{shown(name)} {sheet.unusable[column]}"
            raise Invalid(cause, field="file", fix="Save it as numbers, or choose another")
        elif column not in required and (reason := _why_unused(sheet, column)):
            left_out[column] = reason
    features = named or range(len(sheet.names))
    indices = [*(c for c in features if c != target and c not in left_out), target]
    return Choice(
        indices,
        names=[index.names[column] for column in indices],
        required={place for place, column in enumerate(indices) if column in required},
        categorical={place for place, column in enumerate(indices) if column in categorical},
        all_names=index.names,
        left_out=left_out,
        unit=sheet.unit,
    )


def choose_for_preview(sheet: Sheet, options: UploadOptions, columns: list[int]) -> Choice:
    """Those of these columns that can be read. None of them is the target."""
    index = _Index(sheet)
    categorical = {*index.find_all(options.categorical, "categorical"), *sheet.categorical}
    left_out = {column: why for column in columns if (why := _why_unused(sheet, column))}
    if not (indices := [column for column in columns if column not in left_out]):
        raise Invalid("it has no column of numbers or text", field="file")
    names = [index.names[column] for column in indices]
    places = {place for place, column in enumerate(indices) if column in categorical}
    return Choice(indices, names, set(), places, index.names, left_out, sheet.unit)


def _why_unused(sheet: Sheet, column: int) -> str | None:
    if column in sheet.unusable:
        return f"It {sheet.unusable[column]}."
    if ROW_LABELS.fullmatch(name := sheet.names[column]) and (name or column == 0):
        return "Taken for row labels. To use it, name it in `features`."
    return None


class _Index:
    def __init__(self, sheet: Sheet) -> None:
        labels = [
            label(re.sub(r"^'(.*)'$", r"\1", name)) or f"column_{n}"
            for n, name in enumerate(sheet.names, 1)
        ]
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
