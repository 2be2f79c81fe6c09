"""The code blocks of the README and the docs.

A comment on the line above a block says what the tests do with it:

    <!-- run -->         Run it, as sh or Python. A page's blocks share a folder and variables.
    <!-- file: NAME -->  Save it in that folder.
    <!-- output -->      The last block that ran must have printed these lines.
    <!-- not a spec -->  It has an `optimizer` key, but need not parse as a spec.
"""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- ([^\n]*?) -->\n+)? *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Block:
    place: str
    mark: str
    language: str
    text: str


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    for found in BLOCK.finditer(text):
        line = text.count("\n", 0, found.start(3))
        yield Block(f"{page.name}:{line}", found[1] or "", found[2], textwrap.dedent(found[3]))


BLOCKS = [block for page in PAGES for block in blocks_of(page)]
