"""The values that a user gives as `missing`, and which of them the file turns out to hold."""

import csv
import re

import numpy as np
import polars as pl

from optsweep_core.datasets.readers.sheets import Floats
from optsweep_core.datasets.readers.words import GAPS, GAPS_AMONG_NUMBERS
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.service.datasets import DecimalMark

# Such as -999,9. With a space after its comma, it would be two numbers.
DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+")
ALWAYS_GAPS = {*GAPS, *GAPS_AMONG_NUMBERS, "inf", "-inf"}


class Markers:
    """An entry is one value, or values between commas. One in double quotes may hold a comma."""

    def __init__(self, entries: list[str], decimal: DecimalMark | None) -> None:
        self._entries = {entry.strip().lower(): _values(entry.strip().lower()) for entry in entries}
        # An entry counts whole as well, so that a value with a comma needs no quotes.
        self.texts = [*self._entries, *(v for values in self._entries.values() for v in values)]
        pointed = pl.Series(self.texts, dtype=pl.String)
        if decimal == "comma":
            pointed = pointed.str.replace(",", ".", literal=True)
        numbers = zip(self.texts, pointed.cast(pl.Float64, strict=False), strict=True)
        self._numbers = {text: number for text, number in numbers if number is not None}
        self._found: set[str] = set()

    def without_gaps(self, text: pl.Series) -> pl.Series:
        """With null in place of each gap."""
        lowered = text.str.to_lowercase()
        if self.texts:
            self._found.update(lowered.filter(lowered.is_in(self.texts)).unique())
        return text.set(lowered.is_in([*GAPS, *self.texts]).fill_null(False), None)

    def blank_numbers(self, values: Floats) -> None:
        if self._numbers:
            marked = np.isin(values, list(self._numbers.values()))
            held = set(np.unique(values[marked]).tolist())
            self._found.update(text for text, number in self._numbers.items() if number in held)
            values[marked] = np.nan

    def finish(self) -> list[str]:
        """A note for each marker that matched nothing. Refuses an entry with two meanings."""
        unmatched: list[str] = []
        for entry, values in self._entries.items():
            whole, apart = entry in self._found, self._found.intersection(values) - {entry}
            if (whole and apart) or (DECIMAL_COMMA.fullmatch(entry) and not whole):
                cause = f"{shown(entry)} could be one value or several"
                fix = "Put one value in double quotes, or give several as fields of their own"
                raise Invalid(cause, field="missing", fix=fix)
            unmatched += [] if whole else [v for v in values if v not in self._found | ALWAYS_GAPS]
        return [
            f"The `missing` value {shown(value)} matches nothing in the columns that were read."
            for value in dict.fromkeys(unmatched)
        ]


def _values(entry: str) -> list[str]:
    if DECIMAL_COMMA.fullmatch(entry):
        return [entry]
    rows = csv.reader(entry.splitlines(), skipinitialspace=True)
    return [value.strip() for row in rows for value in row]
