"""Sends a file that takes a while to make."""

from collections.abc import Callable, Iterator
from tempfile import TemporaryFile
from typing import IO

from fastapi import Request
from fastapi.responses import StreamingResponse

from optsweep_api.services import Services
from optsweep_api.uploads import needing_room


async def download(
    request: Request, runs: int, write: Callable[[IO[bytes]], None], name: str, media_type: str
) -> StreamingResponse:
    """The file is made whole on disk first, so an error never passes for a short export, and a
    slow download holds no connection to the database."""
    file = TemporaryFile()  # noqa: SIM115 - the response closes it

    def blocks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(lambda: file.read(2**20), b"")

    try:
        services: Services = request.app.state.services
        with needing_room():
            await services.workload.run(lambda: write(file), runs, [request], is_export=True)
    except BaseException:
        file.close()
        raise
    headers = {
        "Content-Length": str(file.seek(0, 2)),
        "Content-Disposition": f'attachment; filename="{name}"',
    }
    return StreamingResponse(blocks(), headers=headers, media_type=media_type)
