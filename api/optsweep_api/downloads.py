"""Sends a file that takes a while to make."""

from collections.abc import Callable, Iterator
from tempfile import TemporaryFile
from typing import IO

from anyio import to_thread
from fastapi.responses import StreamingResponse

from optsweep_api.services import Services


async def download(
    services: Services, write: Callable[[IO[bytes]], None], name: str, media_type: str
) -> StreamingResponse:
    """The file is made whole on disk first, so an error never passes for a short export, and a
    slow download holds no connection to the database."""
    file = TemporaryFile()  # noqa: SIM115 - the response closes it

    def blocks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(lambda: file.read(2**20), b"")

    try:
        await to_thread.run_sync(write, file, limiter=services.heavy)
    except BaseException:
        file.close()
        raise
    headers = {
        "Content-Length": str(file.seek(0, 2)),
        "Content-Disposition": f'attachment; filename="{name}"',
    }
    return StreamingResponse(blocks(), headers=headers, media_type=media_type)
