"""Tells the browser what a reply may do, in case users' text ever got into it as markup."""

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from optsweep_api.access import STATIC

UNFRAMED = "frame-ancestors 'none'"
NOTHING = f"default-src 'none'; base-uri 'none'; {UNFRAMED}"
POLICIES = {
    "text/html": (
        f"{NOTHING}; script-src 'self'; style-src 'self'; connect-src 'self'; form-action 'self'; "
        # Swagger UI draws its icons from data URLs, and the figures that it fetched from blobs.
        "img-src 'self' data: blob:"
    ),
    # matplotlib styles each element inline.
    "image/svg+xml": f"{NOTHING}; style-src 'unsafe-inline'; img-src data:",
    # The browser shows these in a viewer of its own, to which the policy would apply.
    "application/pdf": UNFRAMED,
    "image/png": UNFRAMED,
}
ALWAYS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Under `no-referrer`, a browser posts forms with `Origin: null`, which the gate refuses.
    "Referrer-Policy": "same-origin",
}


class SecurityHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(ALWAYS)
                # A browser would put a 304's policy, which knows no type, in place of the first.
                if message["status"] != 304:
                    media_type = headers.get("content-type", "").partition(";")[0]
                    headers["Content-Security-Policy"] = POLICIES.get(media_type, NOTHING)
                if scope["path"].startswith(STATIC):
                    # Checked at each use, so that no page meets the script of an older version.
                    headers["Cache-Control"] = "no-cache"
            await send(message)

        await self._app(scope, receive, send_secured)
