"""Reads a text file in pieces of whole lines, with every kind of line end as a line feed."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import chardet
import numpy as np

from optsweep_core.domain.errors import Invalid, TooLarge, shown
from optsweep_core.domain.limits import size_text

PIECE = 2**22
LONGEST_LINE = 2**23
HEAD = 2**16
# Telling one legacy code page from another by a few column names is guesswork.
DETECTED = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
ENCODING_FIX = "Save it as UTF-8, or name its encoding, as in `encoding=windows-1252`"


def detect_encoding(head: bytes) -> str:
    """A file that starts in ASCII says nothing of the rest, which is most often UTF-8."""
    found = None if head.isascii() else chardet.detect(head, include_encodings=DETECTED)["encoding"]
    return found or "utf-8"


def count(piece: bytes, character: str) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord(character)))


class Lines:
    def __init__(self, stream: IO[str], encoding: str) -> None:
        self._stream, self._encoding = stream, encoding
        self.count = 0
        """How many have been read."""
        self.ended = False

    def read(self, size: int = 0) -> bytes:
        """About so many characters, up to the end of a line, in UTF-8. Empty at the file's end."""
        text = ""
        try:
            text = self._stream.read(size)
            rest = self._stream.readline(LONGEST_LINE)
            text += rest
            piece = text.removeprefix("\ufeff").encode()
        except UnicodeError as error:
            line = self.count + 1 + text.count("\n", 0, getattr(error, "start", 0))
            cause = f"Line {line} is not {self._encoding} text"
            raise Invalid(cause, field="file", fix=ENCODING_FIX) from None
        if len(rest) == LONGEST_LINE:
            line = self.count + piece.count(b"\n", 0, -1) + 1
            cause = f"Line {line} is longer than {size_text(LONGEST_LINE)}"
            raise TooLarge(cause, field="file", fix="Put each row on a line of its own")
        self.ended = not rest
        if piece and not piece.endswith(b"\n"):
            piece, self.ended = piece + b"\n", True
        self.count += count(piece, "\n")
        return piece

    def __iter__(self) -> Iterator[str]:
        while line := self.read():
            yield line.decode()


@contextmanager
def open_lines(file: IO[bytes], encoding: str) -> Iterator[Lines]:
    """The file's lines from its start. The file itself stays open."""
    file.seek(0)
    try:
        # Bad bytes are let through to `Lines.read`, which knows their line.
        stream = io.TextIOWrapper(file, encoding, errors="surrogateescape")
    except LookupError:
        cause = f"{shown(encoding)} is not known"
        raise Invalid(cause, field="encoding", fix="Use a name such as windows-1252") from None
    try:
        yield Lines(stream, encoding)
    finally:
        if not file.closed:
            stream.detach()
