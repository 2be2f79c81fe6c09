"""Shows a problem document as a page, when a browser asked for a page."""

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from optsweep_api.access import NOT_PAGES
from optsweep_api.dashboard.rendering import page
from optsweep_api.problems import MEDIA_TYPE, describe
from optsweep_core.domain.service.replies import ProblemDocument


class ErrorPages:
    """A middleware and not a handler, since the gate and the body limit refuse before any route."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not _wants_page(scope):
            return await self._app(scope, receive, send)
        refused = begun = False

        async def show(problem: ProblemDocument) -> None:
            response = page(Request(scope), "error", problem.status, problem=problem)
            await response(scope, receive, send)

        async def send_as_page(message: Message) -> None:
            nonlocal refused, begun
            if message["type"] == "http.response.start":
                refused, begun = Headers(scope=message).get("content-type") == MEDIA_TYPE, True
            if not refused:
                await send(message)
            elif message["type"] == "http.response.body":
                await show(ProblemDocument.model_validate_json(message["body"]))

        try:
            await self._app(scope, receive, send_as_page)
        except Exception as error:
            if not begun:
                await show(describe(error))
            raise


def _wants_page(scope: Scope) -> bool:
    accepted = Headers(scope=scope).get("accept", "")
    return "text/html" in accepted and not scope["path"].startswith(NOT_PAGES)
