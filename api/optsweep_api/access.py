"""Decides who is calling, and refuses a request before its body is read."""

import re
import secrets
from urllib.parse import quote, urlsplit

from anyio import to_thread
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from optsweep_api.problems import problem_response
from optsweep_api.services import Services
from optsweep_core.domain.errors import Forbidden, Unauthorized, UserError
from optsweep_core.domain.service.hosts import is_loopback
from optsweep_core.domain.service.users import LOCAL_USER, User
from optsweep_core.storage import sessions, tokens
from optsweep_core.storage.faults import OUTAGE

COOKIE = "optsweep_session"
SIGN_IN = "/sign-in"
STATIC = "/static/"
# A browser sends its cookie to every port of a host. So the cookie is good for the pages alone.
NOT_PAGES = ("/v1/", "/metrics")
FILE_FOR_PAGES = re.compile(
    r"/v1/(sweeps/|summaries/|runs/|overlay).*\.(png|svg|pdf|csv|tex|zip|parquet)"
)


def _token_holder(services: Services, secret: str) -> User | None:
    if services.own_token is None:
        return tokens.holder(services.db, secret)
    matches = secrets.compare_digest(secret.encode(), services.own_token.encode())
    return LOCAL_USER if matches else None


def _signed_in(services: Services, request: Request) -> User | None:
    secret = request.cookies.get(COOKIE)
    if not secret or services.own_token or request.scope["path"].startswith(NOT_PAGES):
        return None
    return sessions.holder(services.db, secret)


def is_still_allowed(services: Services, request: Request) -> bool:
    """For a reply that goes on and on, while its token may be revoked."""
    try:
        _identify(services, request)
    except UserError:
        return False
    except OUTAGE:
        pass
    return True


class Gate:
    def __init__(self, app: ASGIApp, services: Services) -> None:
        self._app, self._services = app, services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (refusal := await self._check(Request(scope))):
            return await refusal(scope, receive, send)
        return await self._app(scope, receive, send)

    async def _check(self, request: Request) -> Response | None:
        path, query = request.scope["path"], request.scope["query_string"]
        try:
            if "\0" in path or b"%00" in query:
                raise UserError("The URL holds a NUL character")
            if path != "/health":
                request.state.user = await to_thread.run_sync(_identify, self._services, request)
        except Unauthorized as error:
            if path == SIGN_IN or path.startswith(STATIC):
                return None
            if FILE_FOR_PAGES.fullmatch(path):  # Its twin among the pages takes the cookie.
                path = path.removeprefix("/v1")
            if not path.startswith(NOT_PAGES) and "text/html" in request.headers.get("accept", ""):
                wanted = quote(path.encode() + (b"?" + query if query else b""), safe="")
                return RedirectResponse(f"{SIGN_IN}?next={wanted}", 303)
            return problem_response(error)
        except (UserError, *OUTAGE) as error:
            return problem_response(error)
        return None


def _identify(services: Services, request: Request) -> User:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    bearer = bearer.strip() if scheme.lower() == "bearer" else ""
    if not bearer:
        # A browser sends its cookie, and reaches loopback, on behalf of any page.
        _refuse_foreign_origin(request)
    request.state.tokens_on = True
    if user := _token_holder(services, bearer) if bearer else _signed_in(services, request):
        return user

    if services.exposed or services.own_token or tokens.any_made(services.db):
        cause = "The token is unknown or revoked" if bearer else "This server needs a token"
        fix = "Send `Authorization: Bearer TOKEN`. An admin runs `optsweep token create NAME`"
        raise Unauthorized(cause, fix=fix)
    request.state.tokens_on = False
    _refuse_foreign_origin(request)
    _refuse_foreign_host(request)
    return LOCAL_USER


def _refuse_foreign_origin(request: Request) -> None:
    origin, host = request.headers.get("origin"), request.headers.get("host", "")
    if origin is not None and origin.lower().partition("://")[2] != host.lower():
        fix = "Call it from its own pages, or with a bearer token. A proxy must pass Host on"
        raise Forbidden("the request comes from another site", field="Origin", fix=fix)


def _refuse_foreign_host(request: Request) -> None:
    """Another name for this machine is how a web page would reach it by DNS rebinding."""
    try:
        host = urlsplit(f"//{request.headers.get('host', '')}").hostname
    except ValueError:
        host = None
    if not is_loopback(host) or not is_loopback(request.client and request.client.host):
        fix = "Use http://127.0.0.1, or create a token with `optsweep token create NAME`"
        raise Forbidden("without tokens, only this machine is served", field="Host", fix=fix)
