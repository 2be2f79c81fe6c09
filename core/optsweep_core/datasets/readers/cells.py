"""Decides whether each column holds numbers or categories, and turns its text into numbers.

A column is judged by its distinct values, so that one stray word, however often it is repeated,
leaves a column of numbers what it is. The word is then refused, not made a category.
"""

import numpy as np
import polars as pl

from optsweep_core.datasets.readers.columns import Choice
from optsweep_core.datasets.readers.markers import Markers
from optsweep_core.datasets.readers.sheets import Block, Floats, Hints, Indices, Mask
from optsweep_core.datasets.readers.spelling import (
    GAPS,
    GAPS_AMONG_NUMBERS,
    NUMBER_LIKE,
    Spelling,
    tidy,
)
from optsweep_core.domain.errors import Invalid, shown

MOST_CATEGORIES = 100
# Past this many different words, a mix of words and numbers is a column of codes.
MOST_STRAY_WORDS = 20
LEVELS = pl.Schema({"position": pl.Int64, "value": pl.String, "line": pl.Int64, "code": pl.Int64})

Texts = dict[int, dict[int, str]]
"""The distinct values of each text column, by position and code."""


class Cells:
    def __init__(self, choice: Choice, spelling: Spelling, markers: Markers, most: int) -> None:
        """`most` bounds the categories of a column that the user calls categorical."""
        self._choice, self._spelling, self._markers = choice, spelling, markers
        self._gaps = [*GAPS, *markers.texts]
        self._gap_spellings: set[str] = set()
        self._most = np.where(choice.categorical, most, MOST_CATEGORIES)
        self._levels = pl.DataFrame(schema=LEVELS)
        self._numeric = np.zeros_like(choice.categorical)
        self.textual = choice.categorical.copy()
        self.overflowed = np.zeros_like(choice.categorical)
        """Text columns with too many categories to follow any further."""

    def hints(self) -> Hints:
        comma, point = self._spelling.decimal == "comma", self._spelling.trusts_points
        return Hints(self._numeric, comma, point, sorted(self._gap_spellings))

    def convert(self, block: Block) -> Floats:
        """The block's rows, with NaN for a gap and a code for a category."""
        values, lines = block.numbers, block.lines
        spelled = np.array(block.spelled, np.int64)
        coded = np.setdiff1d(np.flatnonzero(self.textual), spelled)
        if len(coded):
            as_text = pl.Series(values[:, coded].ravel("F")).cast(pl.String)
            self._encode(values, coded, as_text.str.strip_suffix(".0"), lines)
        if (chosen := ~self.textual[spelled]).any():
            self._parse(values, spelled[chosen], _columns(block, chosen), lines)
        if (chosen := self.textual[spelled] & ~self.overflowed[spelled]).any():
            self._encode(values, spelled[chosen], _columns(block, chosen), lines)
        values[:, self.overflowed] = 0
        self._markers.blank_numbers(values, ~self.textual)
        return values

    def _parse(self, values: Floats, positions: Indices, text: pl.Series, lines: Indices) -> None:
        numbers, odd = self._spelling.parse(text, lines)
        columns = numbers.reshape(len(positions), len(lines))
        values[:, positions] = columns.T
        is_gap = self._is_gap(tidy(text[odd]))
        if len(self._gap_spellings) < len(GAPS):
            self._gap_spellings.update(text[odd].filter(is_gap).unique()[: len(GAPS)])
        if len(words := odd[~is_gap.to_numpy()]):
            wordy = np.unique(words // len(lines))
            new = wordy[~self._numeric[positions[wordy]]]
            cells = self._cells(positions, text, lines, _places(new, len(lines)))
            self.textual[np.setdiff1d(positions[new], _mostly_numbers(cells))] = True
            strays = words[~self.textual[positions[words // len(lines)]]]
            self._refuse_words(self._cells(positions, text, lines, strays))
        self._numeric[positions] |= np.isfinite(columns).any(axis=1) & ~self.textual[positions]

    def _encode(self, values: Floats, positions: Indices, text: pl.Series, lines: Indices) -> None:
        cells = self._cells(positions, text, lines, np.arange(len(text)))
        key = ["position", "value"]
        distinct = cells.drop_nulls().unique(key, keep="first", maintain_order=True)
        new = distinct.join(self._levels, on=key, how="anti", maintain_order="left")
        new = new.with_columns(code=pl.int_range(pl.len()) + len(self._levels))
        self._levels = pl.concat([self._levels, new])
        codes = cells.join(self._levels, on=key, how="left", maintain_order="left")["code"]
        values[:, positions] = codes.cast(pl.Float64).to_numpy().reshape(len(positions), -1).T
        counts = np.bincount(self._levels["position"].to_numpy(), minlength=len(self._most))
        self.overflowed = counts > self._most

    def _cells(
        self, positions: Indices, text: pl.Series, lines: Indices, places: Indices
    ) -> pl.DataFrame:
        """The text at those places, null at a gap, with its position and line."""
        columns, rows = np.divmod(places, len(lines))
        value = tidy(text[places])
        cells = pl.DataFrame({"position": positions[columns], "value": value, "line": lines[rows]})
        return cells.with_columns(value=pl.when(~self._is_gap(value)).then("value"))

    def _is_gap(self, values: pl.Series) -> pl.Series:
        lowered = values.str.to_lowercase()
        self._markers.note_texts(lowered)
        return lowered.is_in(self._gaps)

    def _refuse_words(self, cells: pl.DataFrame) -> None:
        words = cells.filter(_is_word())
        if words.is_empty():
            return
        position, value, line = words.sort("line", "position").row(0)[:3]
        name = self._choice.names[position]
        mark = "comma" if self._spelling.decimal == "comma" else "point"
        if pl.Series([value]).str.contains(NUMBER_LIKE).item():
            fix = f"Write it as a plain number: this file is read with `decimal={mark}`. Or"
        else:
            fix = "Correct it, or give it as `missing` to leave out such rows. Or"
        raise Invalid(
            f"{self._choice.unit} {line} has {shown(value)} in {shown(name)}, a column of numbers",
            field="file",
            fix=f"{fix} name the column in `exclude` or `categorical`",
        )

    def texts(self) -> Texts:
        """Refuses a column that began with words, but has turned out to hold numbers."""
        judged = self._levels.filter(~self._choice.categorical[self._levels["position"].to_numpy()])
        judged = judged.filter(pl.col("position").is_in(_mostly_numbers(judged).tolist()))
        self._refuse_words(judged.filter(~pl.col("value").str.contains(NUMBER_LIKE) & _is_word()))
        self._refuse_words(judged)
        found: Texts = {int(p): {} for p in np.flatnonzero(self.textual)}
        followed = self._levels.filter(~self.overflowed[self._levels["position"].to_numpy()])
        for position, value, _, code in followed.iter_rows():
            found[position][code] = value
        return found


def _is_word() -> pl.Expr:
    return ~pl.col("value").str.to_lowercase().is_in(GAPS_AMONG_NUMBERS)


def _mostly_numbers(cells: pl.DataFrame) -> Indices:
    value = pl.col("value")
    number = value.str.contains(NUMBER_LIKE) | value.cast(pl.Float64, strict=False).is_not_null()
    distinct = cells.filter(_is_word()).unique(["position", "value"]).with_columns(number=number)
    counts = distinct.group_by("position").agg(
        numbers=pl.col("number").sum(), words=(~pl.col("number")).sum()
    )
    numbers, words = pl.col("numbers"), pl.col("words")
    strays = (words <= numbers) & ((words <= MOST_STRAY_WORDS) | (10 * words <= numbers))
    return counts.filter(strays)["position"].to_numpy()


def _places(columns: Indices, rows: int) -> Indices:
    return (columns[:, None] * rows + np.arange(rows)).ravel()


def _columns(block: Block, chosen: Mask) -> pl.Series:
    return block.text if chosen.all() else block.text.filter(np.repeat(chosen, len(block.lines)))
