"""Refusals that a user can act on. Each becomes an RFC 9457 problem document over HTTP."""

from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches


class UserError(Exception):
    """Names the cause, and where they exist, the field at fault and the fix."""

    status = 400

    def __init__(self, cause: str, *, field: str | None = None, fix: str | None = None) -> None:
        super().__init__(cause)
        self.cause, self.field, self.fix = cause, field, fix
        self.line: int | None = None
        """For a fault in a spec: its line, from 1."""

    def __str__(self) -> str:
        text = f"{self.field}: {self.cause}" if self.field else self.cause
        return f"{text}. {self.fix}." if self.fix else f"{text}."


class Unauthorized(UserError):
    status = 401


class Forbidden(UserError):
    status = 403


class NotFound(UserError):
    status = 404


class Conflict(UserError):
    status = 409


class TooLarge(UserError):
    status = 413


class Invalid(UserError):
    status = 422


class Unavailable(UserError):
    status = 503


class DiskFull(Unavailable):
    status = 507


def shown(value: object) -> str:
    """A user's value, quoted, and short enough for a message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def nearest(word: object, known: Iterable[str]) -> str:
    """The fix for an unknown name: the closest known one, or else the choice."""
    names = list(known)
    lowered = {name.lower(): name for name in names}
    typed = str(word).lower()[:100]
    if close := get_close_matches(typed, lowered, cutoff=0.6):
        # Among those, having the same letters counts most: `adma` is `adam`, not `adamax`.
        best = max(close, key=lambda name: SequenceMatcher(None, name, typed).quick_ratio())
        return f"Did you mean {lowered[best]!r}? If so, use that name"
    if not names:
        return "Remove it"
    return f"Use one of: {', '.join(names[:40])}{', ...' if len(names) > 40 else ''}"
