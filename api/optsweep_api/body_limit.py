"""Refuses a body past its limit as soon as that shows, with a message that names the limit."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from optsweep_api.problems import problem_response
from optsweep_core.domain.errors import TooLarge
from optsweep_core.domain.limits import Limits, size_text

UPLOAD_PATHS = ("/v1/datasets", "/datasets")
# A form's boundaries and its other fields.
FORM_ALLOWANCE = 2**16


class BodyLimit:
    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app, self._limits = app, limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD"):
            return await self._app(scope, receive, send)
        upload = scope["path"] in UPLOAD_PATHS
        setting = "max_upload_bytes" if upload else "max_spec_bytes"
        limit: int = getattr(self._limits, setting)
        room = limit + (FORM_ALLOWANCE if upload else 0)
        refusal = TooLarge(
            f"The {'upload' if upload else 'spec'} is over the limit of {size_text(limit)}",
            fix=f"Send less, or have an admin raise OPTSWEEP_{setting.upper()}",
        )
        if int(Headers(scope=scope).get("content-length", 0)) > room:
            return await problem_response(refusal)(scope, receive, send)

        async def receive_counted() -> Message:
            nonlocal room
            message = await receive()
            room -= len(message.get("body", b""))
            if room < 0:
                raise refusal
            return message

        return await self._app(scope, receive_counted, send)
