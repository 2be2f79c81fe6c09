"""Judges a drafted column: whether it is numbers with stray words, or of no use as a feature."""

import polars as pl

from optsweep_core.datasets.readers.words import GAPS_AMONG_NUMBERS
from optsweep_core.datasets.tables.draft import MOST_CATEGORIES, Draft
from optsweep_core.datasets.tables.spelling import NUMBER_LIKE
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.limits import Limits

# Past this many different words, a mix of words and numbers is a column of codes.
MOST_STRAY_WORDS, FEW_CATEGORIES = 20, 10


def stray_word(draft: Draft, position: int) -> Invalid | None:
    """A column is judged by its different values, so that one word, however often it is repeated,
    leaves a column of numbers what it is. The word is then refused, and not made a category."""
    if position not in draft.first_words:
        return None
    texts = pl.Series(
        [one for one in draft.texts[position] if one.lower() not in GAPS_AMONG_NUMBERS],
        dtype=pl.String,
    )
    numbers = (
        texts.str.contains(NUMBER_LIKE) | texts.cast(pl.Float64, strict=False).is_not_null()
    ).sum()
    words = len(texts) - numbers
    is_codes = words > numbers or (words > MOST_STRAY_WORDS and 10 * words > numbers)
    return None if is_codes else draft.refusal(position)


def uselessness(
    draft: Draft, position: int, gaps: int, limits: Limits, *, is_target: bool
) -> tuple[str, str] | None:
    """What is wrong with the column, and the fix."""
    choice, rows, count = draft.choice, len(draft.lines), len(draft.texts.get(position, ()))
    filled = rows - gaps
    is_id = (count == filled > 2) or (count > max(FEW_CATEGORIES, filled / 2))
    if position in choice.categorical and not is_target:
        if count > limits.max_features + 1:
            flaw = f"has more categories than the limit of {limits.max_features:,} features"
            return flaw, "Name it in `exclude`"
    elif count > MOST_CATEGORIES or (is_id and not is_target):
        many = f"over {MOST_CATEGORIES}" if count > MOST_CATEGORIES else count
        flaw = f"holds {many} different texts, so it looks like ids, dates or free text"
        return flaw, "To get a feature for each text, name it in `categorical`"
    if not filled:
        return "has no values", "Fill it in, or do without it"
    if 2 * filled < rows and position not in choice.required:
        return (
            "has a gap in most rows",
            "To keep it and leave those rows out, name it in `features`",
        )
    return None
