"""Unpacks a compressed upload onto the disk, and stops at the limit on an upload's size."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from typing import IO, Any

from compression import zstd

from optsweep_core.datasets.readers.sheets import Scratch
from optsweep_core.domain.errors import Invalid, TooLarge
from optsweep_core.domain.limits import Limits, size_text

OPENERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
PIECE = 2**20


def unpacked(file: IO[bytes], limits: Limits, scratch: Scratch) -> IO[bytes]:
    """The file itself, if it is not compressed."""
    file.seek(0)
    head = file.read(10)
    opener = next((one for signature, one in OPENERS.items() if head.startswith(signature)), None)
    if opener is None:
        return file
    file.seek(0)
    plain = scratch()
    try:
        with opener(file) as packed:
            while piece := packed.read(PIECE):
                plain.write(piece)
                if plain.tell() > limits.max_upload_bytes:
                    cause = f"it unpacks to over the limit of {size_text(limits.max_upload_bytes)}"
                    raise TooLarge(cause, field="file", fix="Upload fewer rows")
    except (EOFError, OSError, lzma.LZMAError, zlib.error, zstd.ZstdError) as error:
        if getattr(error, "errno", None):  # The fault is the disk's, and not the file's.
            raise
        cause = f"it is compressed, and damaged: {error}"
        raise Invalid(cause, field="file", fix="Download or pack it again") from error
    return plain
