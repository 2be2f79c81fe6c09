"""Makes [X y] from what was read: leaves out what is of no use, and says so."""

from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from optsweep_core.datasets.readers.sheets import Scratch, block_rows, check_dense, check_features
from optsweep_core.datasets.readers.words import label
from optsweep_core.datasets.tables import categories
from optsweep_core.datasets.tables.draft import MOST_CATEGORIES, Draft
from optsweep_core.datasets.tables.flaws import stray_word, uselessness
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.service.datasets import LISTED_ROWS, ColumnReport, RowReport
from optsweep_core.domain.text.labels import listed


class Assembled(NamedTuple):
    file: IO[bytes]
    """Holds [X y], row after row."""
    features: list[str]
    columns: list[ColumnReport]
    class_names: list[str]
    rows_left_out: int
    rows: list[RowReport]


def assemble(draft: Draft, limits: Limits, scratch: Scratch) -> Assembled:
    choice, values, is_gap = draft.choice, draft.values, np.isnan(draft.values)
    target = len(choice.indices) - 1
    gaps = np.count_nonzero(is_gap[is_gap.any(axis=1)], axis=0).tolist()
    notes = _useless_columns(draft, gaps, limits)
    is_gap[:, list(notes)] = False
    whole = np.flatnonzero(~is_gap.any(axis=1))
    if not len(whole):
        worst = shown(choice.names[is_gap.sum(axis=0).argmax()])
        fix = f"Fill the gaps, or `exclude` the columns with the most, such as {worst}"
        raise Invalid("every row has a gap", field="file", fix=fix)

    # Each column of the table is a position of the draft and, for a category, the code to mark.
    sources: list[tuple[int, float]] = []
    names: list[str] = []
    class_names: list[str] = []
    for position, name in enumerate(choice.names):
        if position in notes:
            continue
        if position not in draft.texts:
            sources.append((position, np.nan))
            names.append(name)
            continue
        found = _categories(draft, position, whole)
        notes[position] = categories.describe(found, is_target=position == target)
        if position == target:
            categories.check_classes(name, found, len(whole))
            class_names = [label(category.name) for category in found]
            sources.append((position, np.nan))
        else:
            sources += [(position, number) for number in range(1, len(found))]
            names += [f"{name}={label(category.name)}" for category in found[1:]]

    columns = _column_reports(draft, gaps, notes, {position for position, _ in sources})
    if len(sources) < 2:
        reasons = [f" {shown(c.name)}: {c.note}" for c in columns if c.role == "left_out"][:5]
        cause = f"it has no column to learn from beside the target.{''.join(reasons)}"
        raise Invalid(cause.removesuffix("."), field="file", fix="Add or choose some")
    check_features(len(sources) - 1, limits)
    check_dense(len(whole), len(sources), limits)
    file = draft.file
    if notes or len(whole) < len(values):
        file = scratch()
        positions, codes = map(np.array, zip(*sources, strict=True))
        for start in range(0, len(whole), step := block_rows(len(sources))):
            rows = values[whole[start : start + step]].take(positions, axis=1)
            file.write(np.where(np.isnan(codes), rows, rows == codes).data)
        file.flush()
    left_out = draft.n_passed_over + len(values) - len(whole)
    features = names[: len(sources) - 1]
    return Assembled(file, features, columns, class_names, left_out, _row_reports(draft, is_gap))


def _useless_columns(draft: Draft, gaps: list[int], limits: Limits) -> dict[int, str]:
    """The reason for each, by position. One that the user asked for is refused instead."""
    for position in sorted(draft.first_words, key=draft.first_words.__getitem__):
        if refusal := stray_word(draft, position):
            raise refusal
    reasons = {}
    for position, name in enumerate(draft.choice.names):
        is_target = position == len(gaps) - 1
        if found := uselessness(draft, position, gaps[position], limits, is_target=is_target):
            flaw, fix = found
            if is_target:
                fix = f"Choose a column of numbers, or of at most {MOST_CATEGORIES} classes"
            if position in draft.choice.required:
                field = "target" if is_target else "features"
                raise Invalid(f"{shown(name)} {flaw}", field=field, fix=fix)
            reasons[position] = f"It {flaw}. {fix}."
    return reasons


def _categories(draft: Draft, position: int, rows: NDArray[np.int64]) -> list[categories.Category]:
    """Those that these rows have. In the draft, each code becomes its category's number."""
    codes, texts = draft.values[rows, position].astype(np.int64), draft.texts[position]
    present = set(np.unique(codes).tolist())
    found = categories.group(
        {text: code for text, code in texts.items() if code in present},
        exactly=position in draft.choice.categorical,
    )
    numbers = np.zeros(len(texts))
    for number, category in enumerate(found):
        numbers[category.codes] = number
    draft.values[rows, position] = numbers[codes]
    return found


def _column_reports(
    draft: Draft, gaps: list[int], notes: dict[int, str], kept: set[int]
) -> list[ColumnReport]:
    """In the order of the file."""
    choice = draft.choice
    reports = {
        column: ColumnReport(name=choice.all_names[column], role="left_out", note=reason)
        for column, reason in choice.left_out.items()
    }
    for position, column in enumerate(choice.indices):
        is_target = position == len(gaps) - 1
        reports[column] = ColumnReport(
            name=choice.names[position],
            role="target" if is_target else "feature" if position in kept else "left_out",
            note=notes.get(position),
            gaps=gaps[position],
        )
    return [reports[column] for column in sorted(reports)]


def _row_reports(draft: Draft, is_gap: NDArray[np.bool_]) -> list[RowReport]:
    reports = list(draft.passed_over)
    for row in np.flatnonzero(is_gap.any(axis=1))[:LISTED_ROWS]:
        names = listed(
            [draft.choice.names[position] for position in np.flatnonzero(is_gap[row])], 5
        )
        reports.append(RowReport(line=draft.lines[row], reason=f"No finite value for {names}."))
    return sorted(reports, key=lambda row: row.line)[:LISTED_ROWS]
