"""A file's columns and first rows as they would be read, before a target is chosen."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import IO

import numpy as np

from optsweep_core.datasets.readers.formats import open_sheet
from optsweep_core.datasets.readers.sheets import Block, scratch_files
from optsweep_core.datasets.readers.sparse_sheet import SparseSheet
from optsweep_core.datasets.readers.words import label
from optsweep_core.datasets.tables.columns import choose_for_preview
from optsweep_core.datasets.tables.draft import Draft, draft_of
from optsweep_core.datasets.tables.flaws import stray_word, uselessness
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.service.datasets import ColumnPreview, Preview, UploadOptions

SHOWN_ROWS, MOST_COLUMNS = 10, 2000


def preview(file: IO[bytes], options: UploadOptions, limits: Limits) -> Preview:
    """It judges by the first block of rows. Of very many columns, it has the first and the last."""
    with scratch_files() as scratch:
        kind, sheet = open_sheet(file, options, limits, scratch)
        width = sheet.matrix.shape[1] if isinstance(sheet, SparseSheet) else len(sheet.names)
        shown = [*range(min(width, MOST_COLUMNS) - 1), width - 1]
        if isinstance(sheet, SparseSheet):
            sheet = replace(sheet, matrix=sheet.matrix[:, shown]).dense(options.target, limits)
            sheet.names[-1], shown = sheet.target or f"column_{width}", list(range(len(shown)))
        everything = sheet.blocks

        def first_block(columns: list[int]) -> Iterator[Block]:
            yield from islice((block for block in everything(columns) if len(block.lines)), 1)

        choice = choose_for_preview(sheet, options, shown)
        draft = draft_of(replace(sheet, blocks=first_block), choice, options, limits, scratch)
        columns = {
            column: ColumnPreview(name=choice.all_names[column], type="unused", note=reason)
            for column, reason in choice.left_out.items()
        }
        columns |= {
            column: _described(draft, place, limits) for place, column in enumerate(choice.indices)
        }
        try:
            notes = sheet.notes + draft.notes()
        except Invalid as doubt:  # The rest of the file may settle it.
            notes = [*sheet.notes, str(doubt)]
    ordered = [columns[column] for column in sorted(columns)]
    return Preview(format=kind, notes=notes, n_columns=width, target=sheet.target, columns=ordered)


def _described(draft: Draft, position: int, limits: Limits) -> ColumnPreview:
    cells, texts = draft.values[:, position], list(draft.texts.get(position, ()))
    values = [
        None if np.isnan(cell) else label(texts[int(cell)]) if texts else cell
        for cell in cells[:SHOWN_ROWS].tolist()
    ]
    found = ColumnPreview(
        name=draft.choice.names[position], type="category" if texts else "number", values=values
    )
    if refusal := stray_word(draft, position):
        found.type, found.note = "number", f"{refusal.cause}. {refusal.fix}."
    elif flaw := uselessness(draft, position, int(np.isnan(cells).sum()), limits, is_target=False):
        found.type, found.note = "unused", "It {}. {}.".format(*flaw)
    return found
