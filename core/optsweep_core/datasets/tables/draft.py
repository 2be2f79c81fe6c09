"""Every row of the chosen columns as numbers, with NaN for a gap and a code for a text.

It is kept on disk, since only the whole file shows which rows and columns to keep.
"""

from typing import Any

import numpy as np
import polars as pl

from optsweep_core.datasets.readers.sheets import (
    LARGEST_VALUE,
    Block,
    Floats,
    Scratch,
    Sheet,
    check_dense,
)
from optsweep_core.datasets.readers.words import GAPS_AMONG_NUMBERS
from optsweep_core.datasets.tables.columns import Choice
from optsweep_core.datasets.tables.markers import Markers
from optsweep_core.datasets.tables.spelling import NUMBER_LIKE, DecimalCommaFound, Spelling, tidy
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.service.datasets import LISTED_ROWS, RowReport, UploadOptions

MOST_CATEGORIES = 100
# So many different texts of a column are enough to judge it by.
JUDGED_TEXTS = 1000


class Draft:
    """A position counts among the chosen columns."""

    def __init__(
        self, sheet: Sheet, choice: Choice, options: UploadOptions, limits: Limits, scratch: Scratch
    ) -> None:
        self.choice, self.file = choice, scratch()
        self.spelling = Spelling(options.decimal, sheet.points_may_group, sheet.unit)
        self._markers = Markers(options.missing, options.decimal)
        self.n_passed_over = 0
        self.passed_over: list[RowReport] = []
        self.texts: dict[int, dict[str, int]] = {place: {} for place in choice.categorical}
        """Each text column's different values, with their codes. Very many are not all there."""
        self.first_words: dict[int, tuple[int, str]] = {}
        """The line and the text of each column's first cell that is neither a number nor a gap."""
        self._most_categories = limits.max_features + 2
        self._has_numbers = np.zeros(width := len(choice.indices), bool)
        lines, sheet.numeric = [], set()
        for block in sheet.blocks(choice.indices):
            self.n_passed_over += len(block.passed_over)
            listed = block.passed_over[: LISTED_ROWS - len(self.passed_over)]
            self.passed_over += [RowReport(line=line, reason=reason) for line, reason in listed]
            if len(block.lines):
                lines.append(block.lines)
                check_dense(self.file.tell() // (8 * width) + len(block.lines), width, limits)
                self.file.write(np.ascontiguousarray(self._numbers(block).T).data)
                # Until the decimal mark is known, how each number is spelled is evidence.
                if self.spelling.decimal == "point":
                    sheet.numeric = {choice.indices[p] for p in np.flatnonzero(self._has_numbers)}
        if not lines:
            raise Invalid("it has no rows of data", field="file", fix="Upload a file with some")
        self.file.flush()
        self.lines = np.concatenate(lines)
        self.values: Floats = np.memmap(self.file, np.float64, "r+").reshape(-1, width)

    def notes(self) -> list[str]:
        """It refuses a file that has left a doubt."""
        return self.spelling.finish() + self._markers.finish()

    def refusal(self, position: int) -> Invalid:
        """For a word in a column of numbers."""
        line, value = self.first_words[position]
        fix = "Correct it, or give it as `missing` to leave out such rows"
        if pl.Series([value]).str.contains(NUMBER_LIKE).item():
            mark = self.spelling.decimal or "point"
            fix = f"Write it as a plain number: this file is read with `decimal={mark}`"
        fix += ". Or name the column in `exclude`, or in `categorical` if its values are classes"
        name = shown(self.choice.names[position])
        cause = f"{self.choice.unit} {line} has {shown(value)} in {name}, a column of numbers"
        return Invalid(cause, field="file", fix=fix)

    def _numbers(self, block: Block) -> Floats:
        """With a row for each position."""
        values, spelled = np.zeros((len(block.columns), len(block.lines))), []
        for position, cells in enumerate(block.columns):
            if position not in self.texts and isinstance(cells, pl.Series):
                spelled.append(position)
            elif position not in self.texts:
                values[position] = cells
        if spelled:
            text = pl.concat([block.columns[position] for position in spelled], rechunk=True)
            numbers, odd = self.spelling.parse(text, block.lines)
            values[spelled] = numbers.reshape(len(spelled), -1)
            lowered = self._markers.without_gaps(tidy(text[odd])).str.to_lowercase()
            words = odd[(~lowered.is_in(GAPS_AMONG_NUMBERS)).fill_null(False).to_numpy()]
            for place in words[np.unique(words // len(block.lines), return_index=True)[1]].tolist():
                column, row = divmod(place, len(block.lines))
                self.first_words[spelled[column]] = int(block.lines[row]), text[place].strip()
                if self._has_numbers[spelled[column]]:
                    raise self.refusal(spelled[column])
                self.texts[spelled[column]] = {}
        values[list(self.texts)] = np.nan
        self._markers.blank_numbers(values)
        sizes = np.fmax(np.fmax.reduce(values, axis=1), -np.fmin.reduce(values, axis=1))
        if (sizes > LARGEST_VALUE).any():
            values[np.isinf(values)] = np.nan
            for row, position in np.argwhere(np.abs(values.T) > LARGEST_VALUE)[:1]:
                raise Invalid(
                    f"{self.choice.unit} {block.lines[row]} has {values[position, row]:g} in "
                    f"{shown(self.choice.names[position])}, too large for a loss to be finite",
                    field="file",
                    fix="Rescale the column, or give that value as `missing`",
                )
        self._has_numbers |= np.isfinite(sizes)
        for position in self.texts:
            values[position] = self._codes(position, block.columns[position])
        return values

    def _codes(self, position: int, cells: Any) -> Floats:
        """Past the most texts that are followed, all others have the code 0."""
        if not isinstance(cells, pl.Series):
            cells = pl.Series(cells.astype(np.float64)).cast(pl.String).str.strip_suffix(".0")
        codes, spelled = self.texts[position], cells.unique(maintain_order=True).drop_nulls()
        texts = self._markers.without_gaps(tidy(spelled))
        most = self._most_categories if position in self.choice.categorical else JUDGED_TEXTS
        for text in texts.drop_nulls().head(most if len(codes) < most else 0):
            codes.setdefault(text, len(codes))
        known = texts.replace_strict(codes, default=0, return_dtype=pl.Float64).set(
            texts.is_null(), None
        )
        coded: Floats = cells.replace_strict(
            spelled, known, default=None, return_dtype=pl.Float64
        ).to_numpy()
        return coded


def draft_of(
    sheet: Sheet, choice: Choice, options: UploadOptions, limits: Limits, scratch: Scratch
) -> Draft:
    try:
        return Draft(sheet, choice, options, limits, scratch)
    except DecimalCommaFound:
        return Draft(
            sheet, choice, options.model_copy(update={"decimal": "comma"}), limits, scratch
        )
