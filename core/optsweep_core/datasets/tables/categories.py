"""Groups the texts of a column into categories, each of which but the first becomes a feature."""

import unicodedata
from dataclasses import dataclass

from optsweep_core.domain.errors import Invalid, shown

# In a short code, case may carry meaning: the genotypes Aa and aa are not the same.
SHORTEST_WORD = 3


@dataclass(frozen=True)
class Category:
    spellings: list[str]
    codes: list[int]

    @property
    def name(self) -> str:
        return self.spellings[0]


def group(texts: dict[str, int], *, exactly: bool) -> list[Category]:
    """In alphabetical order. Unless `exactly`, Lyon, lyon and LYON. are one category."""
    found: dict[tuple[str, str], Category] = {}
    for text, code in sorted(texts.items()):
        plain = unicodedata.normalize("NFKC", text).removesuffix(".")
        is_word = len(plain) >= SHORTEST_WORD or plain.casefold() == "no"
        key = plain.casefold(), "" if is_word and not exactly else text
        category = found.setdefault(key, Category([], []))
        category.spellings.append(text)
        category.codes.append(code)
    return [found[key] for key in sorted(found)]


def check_classes(target: str, categories: list[Category], n_rows: int) -> None:
    names = ", ".join(shown(category.name) for category in categories[:5])
    if len(categories) < 2:
        cause, fix = f"has one class alone: {names}", "Choose another column"
    elif len(categories) > max(2, n_rows - 1):
        cause, fix = f"differs in every row: {names}", "Choose a column whose classes repeat"
    else:
        return
    raise Invalid(f"{shown(target)} is text that {cause}", field="target", fix=fix)


def describe(categories: list[Category], *, is_target: bool) -> str:
    first = shown(categories[0].name)
    if len(categories) == 1:
        return f"It is {first} in every row that is used."
    if len(categories) == 2:
        note = f"Two categories: {first} became 0 and {shown(categories[1].name)} became 1."
    elif is_target:
        note = f"{len(categories)} classes, numbered in alphabetical order from {first} as 0."
    else:
        note = f"{len(categories)} categories: each but {first} became a feature of 0 and 1."
    merged = [" = ".join(map(shown, each.spellings)) for each in categories if each.codes[1:]]
    if merged:
        note += f" Taken as the same, unless it is named in `categorical`: {'; '.join(merged)}."
    return note
