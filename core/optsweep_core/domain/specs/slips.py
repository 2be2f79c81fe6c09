"""Finds the line at fault in a spec that does not parse, and says in plain words what to change.

A YAML parser often notices a slip some lines later, and then speaks of its own grammar.
"""

import re
from collections.abc import Iterator

from optsweep_core.domain.errors import Invalid, shown

QUOTES_AND_COMMENTS = re.compile(r"""(?<![\w])("[^"]*"|'[^']*')|(?:^|(?<=\s))#.*""")
CLOSERS = {"[": "]", "{": "}"}
KEY = r"[A-Za-z_][\w.]*"
WITH_A_VALUE = re.compile(rf"( *){KEY}: +[^\s|>&]")

Slip = tuple[int, str, str]
"""A line from 1, what is wrong with it, and the fix."""


def at_line(text: str, line: int, cause: str, fix: str | None) -> Invalid:
    lines = text.splitlines() or [""]
    line = min(line, len(lines))
    refusal = Invalid(f"Line {line}, {shown(lines[line - 1].rstrip())}, {cause}", fix=fix)
    refusal.line = line
    return refusal


def first_slip(text: str) -> Invalid | None:
    slip = min(_slips(text.splitlines()), default=None)
    return slip and at_line(text, *slip)


def with_spaces(line: str) -> str:
    """With a space after each key's colon."""
    return re.sub(rf"({KEY}):(?=\S)", r"\1: ", line.strip())


def _slips(lines: list[str]) -> Iterator[Slip]:
    opened: list[tuple[int, str]] = []
    above = ""
    for number, line in enumerate(lines, 1):
        if not (bare := QUOTES_AND_COMMENTS.sub(lambda m: "q" * bool(m[1]), line).rstrip()):
            continue
        if slip := _slip_in(line[:300], bare[:300], above, is_in_brackets=bool(opened)):
            yield number, *slip
        for sign in re.findall(r"[][{}]", bare):
            if sign in CLOSERS:
                opened.append((number, sign))
            elif opened and CLOSERS[opened[-1][1]] == sign:
                opened.pop()
            elif not opened:
                yield number, f"has a {sign} that closes nothing", "Remove it, or open it"
        above = bare
    for number, sign in opened[-1:]:
        yield number, f"has a {sign} that is never closed", f"Add a {CLOSERS[sign]}"


def _slip_in(line: str, bare: str, above: str, *, is_in_brackets: bool) -> tuple[str, str] | None:
    if bare.lstrip().startswith(("```", "~~~")):
        return "is a fence from Markdown", "Remove it, and the one that closes it"
    if re.search(r"(^|\s)//", bare):
        return "has a comment after //", "Start comments with #, not //"
    if is_in_brackets:
        return None
    if re.match(r" *\t", line):
        return "is indented with a tab", "Use spaces"
    if re.match(rf"\s*{KEY}\s*=", bare):
        key, _, value = line.strip().partition("=")
        return "has = in place of a colon", f"Write `{key.strip()}: {value.strip()}`"
    if re.match(rf"[\s-]*{KEY}:\S", bare):
        return "lacks a space after its colon", f"Write `{with_spaces(line)}`"
    own, earlier = re.match(rf"( *){KEY}:", bare), WITH_A_VALUE.match(above)
    if own and earlier and len(own[1]) > len(earlier[1]):
        return "is indented further than the line above", "Remove the spaces before it"
    if re.match(rf"\s*{KEY}: [^[{{]*: ", bare):
        return (
            "has a second colon",
            "Put a text with a colon in quotes, or each key on its own line",
        )
    return None
