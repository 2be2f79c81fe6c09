"""How people write numbers and gaps, and which mark is a file's decimal one."""

import numpy as np
import polars as pl

from optsweep_core.datasets.readers.sheets import Floats, Indices
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.service.datasets import DecimalMark

PLAIN = r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
GROUPED = r"[1-9]\d{0,2}([, '’]\d{3})+(\.\d*)?"
NUMBER = rf"^[-+]?({PLAIN}|{GROUPED})$"
UNIT = r"([%‰°\p{Sc}]\p{L}?|[mk]?g|[kcm]?m|m?[slL]| [\p{L}/²³]{1,4})"
# A quantity, though not one that can be read without a guess: $5, 12 kg, <0.1, (7), 7-, 1,5.
NUMBER_LIKE = (
    r"^[-+−(<>~]?(\p{Sc} ?)?[-+−]?(\d+([.,]\d*)?|[.,]\d+|\d{1,3}([.,\s]\d{3})+([.,]\d*)?)"
    rf"([eEdD][-+]?\d+)?(\s?{UNIT})?[-)*]?$"
)
TYPOGRAPHY = {"−": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " "} | {
    chr(ord(plain) + 0xFEE0): plain for plain in "0123456789+-.,"
}
SWAPPED = {",": ".", ".": ","}


class DecimalCommaFound(Exception):
    """The file is to be read again, since what came before may have been misread."""


def tidy(text: pl.Series) -> pl.Series:
    """Without padding or single quotes, and with each accent as a part of its letter."""
    return _bare(text).str.normalize("NFC")


def _bare(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.strip_chars("\0").str.replace(r"^'(.*)'$", "$1")


class Spelling:
    """Reads numbers with a decimal point until the file shows a decimal comma."""

    def __init__(self, decimal: DecimalMark | None, points_may_group: bool, unit: str) -> None:
        self.decimal = decimal
        self._doubtful = r"[.,]" if points_may_group else ","
        self._unit = unit
        self._doubt: tuple[int, str] | None = None
        self._grouping: str | None = None

    def parse(self, text: pl.Series, lines: Indices) -> tuple[Floats, Indices]:
        """Columns of text as numbers, and the places that hold something else."""
        if self.decimal is None:
            self._look_for_mark(text, lines)
        pointed = text.str.replace_many(SWAPPED) if self.decimal == "comma" else text
        parsed = pointed.cast(pl.Float64, strict=False)
        numbers = parsed.to_numpy(writable=True)
        odd = (parsed.is_null() & text.is_not_null()).arg_true().to_numpy().astype(np.int64)
        retyped = _bare(text[odd].str.replace_many(TYPOGRAPHY))
        if self.decimal == "comma":
            retyped = retyped.str.replace_many(SWAPPED)
        bare = retyped.str.replace_all(r"[, '’]", "")
        again = bare.cast(pl.Float64, strict=False)
        good = (retyped.str.contains(NUMBER) & again.is_not_null()).to_numpy()
        numbers[odd[good]] = again.to_numpy()[good]
        if not self._grouping and len(grouped := odd[good & (bare != retyped).to_numpy()]):
            first = int(grouped[0])
            self._grouping = (
                f"Thousands separators were removed: {shown(text[first])} in "
                f"{self._unit.lower()} {lines[first % len(lines)]} is {numbers[first]:.15g}."
            )
        return numbers, odd[~good]

    def _look_for_mark(self, text: pl.Series, lines: Indices) -> None:
        marked = text.str.contains_any([".", ","]).arg_true()
        # A sample from all columns nearly always settles it.
        for places in (marked.gather_every(1 + len(marked) // 2000), marked):
            if self.decimal is None:
                self._weigh_marks(text, places, lines)

    def _weigh_marks(self, text: pl.Series, marked: pl.Series, lines: Indices) -> None:
        values = _bare(text[marked].str.replace_many(TYPOGRAPHY))
        as_point = values.str.contains(NUMBER)
        as_comma = values.str.replace_many(SWAPPED).str.contains(NUMBER)
        points, commas = int((as_point & ~as_comma).sum()), int((as_comma & ~as_point).sum())
        if commas > points:
            raise DecimalCommaFound
        if points:
            self.decimal = "point"
        elif not self._doubt:
            doubts = marked.filter(as_point & as_comma & values.str.contains(self._doubtful))
            if len(doubts):
                self._doubt = int(lines[doubts[0] % len(lines)]), text[doubts[0]].strip()

    def finish(self) -> list[str]:
        """Notes for the report. Refuses a file that never showed what its marks mean."""
        if self.decimal is None and self._doubt:
            line, value = self._doubt
            raise Invalid(
                f"{self._unit} {line} has {shown(value)}, and nothing in the file shows whether "
                "that mark stands before decimals or between thousands",
                field="decimal",
                fix="Give `decimal=point` if a half is 0.5, or `decimal=comma` if it is 0,5",
            )
        notes = ["The decimal mark is a comma."] if self.decimal == "comma" else []
        return [*notes, self._grouping] if self._grouping else notes
