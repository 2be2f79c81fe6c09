"""Gives Starlette's limit on a body our two sizes, and a refusal that names the setting."""

from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from optsweep_api.problems import MEDIA_TYPE, problem_response
from optsweep_core.domain.errors import TooLarge
from optsweep_core.domain.limits import Limits, size_text

UPLOAD_PATHS = (
    "/v1/datasets",
    "/datasets",
    "/v1/datasets/preview",
    "/preview",
    "/v1/sweeps/import",
    "/import",
)
# A form's boundaries and its other fields.
FORM_ALLOWANCE = 2**16


class BodyLimit:
    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app, self._limits = app, limits

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        upload = scope.get("path") in UPLOAD_PATHS
        setting = "max_upload_bytes" if upload else "max_spec_bytes"
        limit: int = getattr(self._limits, setting)
        refused = False

        async def send_explained(message: Message) -> None:
            """Starlette's own refusal is three words of plain text."""
            nonlocal refused
            if (
                message.get("status") == 413
                and Headers(scope=message)["content-type"] != MEDIA_TYPE
            ):
                refused = True
                refusal = TooLarge(
                    f"The {'upload' if upload else 'spec'} is over the limit of {size_text(limit)}",
                    fix=f"Send less, or have an admin raise OPTSWEEP_{setting.upper()}",
                )
                await problem_response(refusal)(scope, receive, send)
            elif not refused:
                await send(message)

        room = limit + (FORM_ALLOWANCE if upload else 0)
        await RequestBodyLimitMiddleware(self._app, room)(scope, receive, send_explained)
