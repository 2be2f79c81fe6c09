"""Signing in trades a token for a session, in a cookie that scripts cannot read.

The gate does the rest.
"""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from optsweep_api.access import COOKIE, SIGN_IN
from optsweep_api.dashboard.rendering import page, redirect
from optsweep_api.dependencies import Shared
from optsweep_core.storage import sessions

router = APIRouter()

SIGN_OUT = "/sign-out"
# Release 0.1.0 kept the token itself in this cookie, which a browser may still hold.
TOKEN_COOKIE = "optsweep_token"
# A browser reads `//host` and `/\host` as another site, and drops tabs and line breaks first.
LOCAL_PATH = re.compile(r"/(?![/\\])[^\x00-\x1f]*")

Wanted = Annotated[str, Query(alias="next")]


def _local(target: str) -> str:
    return target if LOCAL_PATH.fullmatch(target) and target != SIGN_OUT else "/"


@router.get(SIGN_IN)
def ask(request: Request, wanted: Wanted = "/") -> Response:
    if hasattr(request.state, "user"):
        return redirect(_local(wanted))
    response = page(request, "sign_in", refused=False)
    if TOKEN_COOKIE in request.cookies:
        response.delete_cookie(TOKEN_COOKIE, httponly=True)
    return response


@router.post(SIGN_IN)
def sign_in(
    request: Request, services: Shared, token: Annotated[str, Form()] = "", wanted: Wanted = "/"
) -> Response:
    if not (secret := sessions.begin(services.db, token.strip())):
        return page(request, "sign_in", 403, refused=True)
    # Behind a proxy that ends TLS, only the browser's Origin is sure to tell.
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response = redirect(_local(wanted))
    # Lax, so that a link from a colleague opens signed in. No GET changes anything.
    response.set_cookie(
        COOKIE, secret, sessions.LIFETIME_SECONDS, secure=secure, httponly=True, samesite="lax"
    )
    return response


@router.post(SIGN_OUT)
def sign_out(request: Request, services: Shared) -> Response:
    sessions.end(services.db, request.cookies.get(COOKIE, ""))
    response = redirect(SIGN_IN)
    response.delete_cookie(COOKIE, httponly=True)
    return response
