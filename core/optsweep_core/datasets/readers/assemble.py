"""Makes [X y] from what was read: leaves out what is of no use, and says so."""

from dataclasses import dataclass
from typing import IO

import numpy as np

from optsweep_core.datasets.readers import categories
from optsweep_core.datasets.readers.cells import MOST_CATEGORIES, Texts
from optsweep_core.datasets.readers.columns import label
from optsweep_core.datasets.readers.draft import Draft
from optsweep_core.datasets.readers.sheets import (
    Indices,
    Mask,
    block_rows,
    check_dense,
    check_features,
)
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.service.datasets import LISTED_ROWS, ColumnReport, RowReport

FEW_CATEGORIES = 10


@dataclass(frozen=True)
class Assembled:
    file: IO[bytes]
    """Holds [X y], row after row."""
    features: list[str]
    columns: list[ColumnReport]
    class_names: list[str]


def assemble(draft: Draft, texts: Texts, overflowed: Mask) -> Assembled:
    choice, target = draft.choice, draft.width - 1
    if not draft.n_rows:
        raise Invalid("it has no rows of data", field="file", fix="Upload a file with some")
    notes = _useless_columns(draft, texts, overflowed)
    used = np.array([position for position in range(draft.width) if position not in notes])
    texts = {position: found for position, found in texts.items() if position not in notes}
    n_rows = draft.n_rows
    if draft.gaps[used].any():
        n_rows, texts = _leave_out_gaps(draft, used, texts)

    # Each column of the table is a position of the draft and, for a category, the code to mark.
    sources: list[tuple[int, float]] = []
    names: list[str] = []
    merged: dict[int, int] = {}
    class_names: list[str] = []
    for position in used.tolist():
        name = choice.names[position]
        if position not in texts:
            sources.append((position, np.nan))
            names.append(name)
            continue
        found = categories.group(texts[position], exactly=choice.categorical[position])
        notes[position] = categories.describe(found, is_target=position == target)
        if position == target:
            categories.check_classes(name, found, n_rows)
            class_names = [label(category.name) for category in found]
            merged |= {code: number for number, one in enumerate(found) for code in one.codes}
            sources.append((position, np.nan))
            names.append(name)
            continue
        merged |= {code: category.codes[0] for category in found for code in category.codes}
        sources += [(position, category.codes[0]) for category in found[1:]]
        names += [f"{name}={label(category.name)}" for category in found[1:]]

    columns = _column_reports(draft, notes, {position for position, _ in sources})
    if len(sources) < 2:
        reasons = [f" {shown(c.name)}: {c.note}" for c in columns if c.role == "left_out"][:5]
        cause = f"it has no column to learn from beside the target.{''.join(reasons)}"
        raise Invalid(cause.removesuffix("."), field="file", fix="Add or choose some")
    check_features(len(sources) - 1, draft.limits)
    check_dense(n_rows, len(sources), draft.limits)
    as_drafted = not texts and (n_rows, len(used)) == (draft.n_rows, draft.width)
    file = draft.file if as_drafted else _write_table(draft, used, sources, merged, list(texts))
    file.flush()
    return Assembled(file, names[:-1], columns, class_names)


def _column_reports(draft: Draft, notes: dict[int, str], kept: set[int]) -> list[ColumnReport]:
    """In the order of the file."""
    choice = draft.choice
    reports = {
        column: ColumnReport(name=choice.all_names[column], role="left_out", note=reason)
        for column, reason in choice.left_out.items()
    }
    for position, column in enumerate(choice.indices):
        is_target = position == draft.width - 1
        reports[column] = ColumnReport(
            name=choice.names[position],
            role="target" if is_target else "feature" if position in kept else "left_out",
            note=notes.get(position),
            gaps=draft.gaps[position],
        )
    return [reports[column] for column in sorted(reports)]


def _useless_columns(draft: Draft, texts: Texts, overflowed: Mask) -> dict[int, str]:
    """The reason for each, by position. One that the user asked for is refused instead."""
    choice, reasons = draft.choice, {}
    for position, name in enumerate(choice.names):
        filled = draft.n_rows - int(draft.gaps[position])
        count = len(texts.get(position, ()))
        is_id = (count == filled > 2) or (count > max(FEW_CATEGORIES, filled / 2))
        is_target = position == draft.width - 1
        if overflowed[position] and choice.categorical[position] and not is_target:
            flaw = f"has more categories than the limit of {draft.limits.max_features:,} features"
            fix = "Name it in `exclude`"
        elif overflowed[position] or (is_id and not is_target and not choice.categorical[position]):
            many = f"over {MOST_CATEGORIES}" if overflowed[position] else count
            flaw = f"holds {many} different texts, so it looks like ids, dates or free text"
            fix = "To get a feature for each text, name it in `categorical`"
        elif not filled:
            flaw, fix = "has no values", "Fill it in, or do without it"
        elif 2 * filled < draft.n_rows and not choice.required[position]:
            flaw = "has a gap in most rows"
            fix = "To keep it and leave those rows out, name it in `features`"
        else:
            continue
        if is_target:
            fix = f"Choose a column of numbers, or of at most {MOST_CATEGORIES} classes"
            raise Invalid(f"{shown(name)} {flaw}", field="target", fix=fix)
        if choice.required[position]:
            raise Invalid(f"{shown(name)} {flaw}", field="features", fix=fix)
        reasons[position] = f"It {flaw}. {fix}." if filled else f"It {flaw}."
    return reasons


def _leave_out_gaps(draft: Draft, used: Indices, texts: Texts) -> tuple[int, Texts]:
    """Reports the rows with a gap. Gives the count of the others, and the texts in them."""
    n_rows, present, coded = 0, set(), list(texts)
    listed: list[RowReport] = []
    for lines, values in draft.blocks():
        gaps = np.isnan(values[:, used])
        whole = ~gaps.any(axis=1)
        n_rows += int(whole.sum())
        present.update(np.unique(values[:, coded][whole]).tolist())
        for row in np.flatnonzero(~whole)[: LISTED_ROWS - len(listed)]:
            names = [draft.choice.names[position] for position in used[gaps[row]]]
            more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
            reason = f"No finite value for {', '.join(names[:5])}{more}."
            listed.append(RowReport(line=lines[row], reason=reason))
    if not n_rows:
        worst = draft.choice.names[used[np.argmax(draft.gaps[used])]]
        fix = f"Fill the gaps, or `exclude` the columns with the most, such as {shown(worst)}"
        raise Invalid("every row has a gap", field="file", fix=fix)
    draft.n_left_out += draft.n_rows - n_rows
    draft.left_out = sorted(draft.left_out + listed, key=lambda row: row.line)[:LISTED_ROWS]
    return n_rows, {
        position: {code: value for code, value in found.items() if code in present}
        for position, found in texts.items()
    }


def _write_table(
    draft: Draft,
    used: Indices,
    sources: list[tuple[int, float]],
    merged: dict[int, int],
    coded: list[int],
) -> IO[bytes]:
    """`merged` maps a code to the one that stands for its category, or to its class's number.
    `coded` has the positions that hold codes."""
    positions, codes = (np.array(each) for each in zip(*sources, strict=True))
    marked, step = ~np.isnan(codes), block_rows(len(sources))
    canonical = np.zeros(max(merged, default=0) + 1)
    canonical[list(merged)] = list(merged.values())
    out = draft.scratch()
    for _, values in draft.blocks():
        whole = values[~np.isnan(values[:, used]).any(axis=1)]
        whole[:, coded] = canonical[whole[:, coded].astype(np.int64)]
        for start in range(0, len(whole), step):
            rows = whole[start : start + step].take(positions, axis=1)
            out.write(np.ascontiguousarray(np.where(marked, rows == codes, rows)).data)
    return out
