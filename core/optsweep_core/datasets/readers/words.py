"""Names as users type them, and the words that stand for a gap."""

import unicodedata

LONGEST_NAME = 200
SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
GAPS = ("", "na", "n/a", "<na>", "nan", "null", "\\n", "?", *SPREADSHEET_ERRORS)
# Among words, each of these may be a category.
GAPS_AMONG_NUMBERS = ("none", "-", "--", "–", "—", ".")


def folded(name: str) -> str:
    """Equal for names that differ only in case, spaces, underscores or the form of a letter."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", "").split())


def label(text: str) -> str:
    """A name on one line, and of a length that a report can hold."""
    return unicodedata.normalize("NFC", " ".join(text.replace("\0", " ").split()))[:LONGEST_NAME]
