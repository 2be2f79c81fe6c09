"""Reads a text file in pieces of whole lines, with every kind of line end as a line feed."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import closing
from typing import IO

import ftfy

from optsweep_core.domain.errors import Invalid, TooLarge, shown
from optsweep_core.domain.limits import size_text

PIECE, LONGEST_LINE, HEAD = 2**22, 2**23, 2**16
UNPRINTED = re.compile(r"[\x00-\x08\x0e-\x19]")


def head_of(file: IO[bytes]) -> bytes:
    file.seek(0)
    head = file.read(HEAD)
    file.seek(0)
    # Half of a letter would not pass for UTF-8.
    return head if len(head) < HEAD else head.rstrip(bytes(range(128, 256)))


class Text:
    def __init__(self, file: IO[bytes], encoding: str | None) -> None:
        self._file = file
        try:
            self.encoding = encoding or ftfy.guess_bytes(head_of(file))[1]
            codecs.lookup(self.encoding)
        except UnicodeDecodeError:  # ftfy has seen UTF-16's mark, and then a broken letter.
            self.encoding = "utf-16"
        except LookupError:
            cause = f"{shown(encoding)} is not known"
            raise Invalid(cause, field="encoding", fix="Use a name such as windows-1252") from None

    def start(self) -> str:
        with closing(self.lines()) as lines:
            start = lines.read(HEAD)
        if len(UNPRINTED.findall(start.rstrip("\0\n"))) > len(start) / 50:
            fix = "Upload its table as CSV, or if it is text after all, name its `encoding`"
            raise Invalid("it is binary, in no format that is read", field="file", fix=fix)
        return start

    def lines(self) -> "Lines":
        self._file.seek(0)
        # Bad bytes are let through to `Lines.read`, which knows their line.
        return Lines(io.TextIOWrapper(self._file, self.encoding, errors="surrogateescape"))


class Lines:
    def __init__(self, stream: io.TextIOWrapper) -> None:
        self._stream = stream
        self.count = 0
        """How many have been read."""

    def read(self, size: int = 0) -> str:
        """About so many characters, up to the end of a line. It is empty at the file's end."""
        piece = ""
        try:
            piece = self._stream.read(size) + (rest := self._stream.readline(LONGEST_LINE))
            if not piece.isascii():
                piece.encode()
        except UnicodeError as error:
            line = self.count + 1 + piece.count("\n", 0, getattr(error, "start", 0))
            fix = "Save it as UTF-8, or name its encoding, as in `encoding=windows-1252`"
            raise Invalid(
                f"Line {line} is not {self._stream.encoding} text", field="file", fix=fix
            ) from None
        if piece and not piece.endswith("\n"):
            piece += "\n"
        self.count += piece.count("\n")
        if len(rest) == LONGEST_LINE:
            cause = f"Line {self.count} is longer than {size_text(LONGEST_LINE)}"
            raise TooLarge(cause, field="file", fix="Put each row on a line of its own")
        return piece.removeprefix("\ufeff")

    def __iter__(self) -> Iterator[str]:
        return iter(self.read, "")

    def close(self) -> None:
        """The file itself stays open."""
        if not self._stream.closed:
            self._stream.detach()
