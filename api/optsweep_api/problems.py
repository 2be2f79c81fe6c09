"""Every error leaves as an RFC 9457 problem document."""

import json
from collections.abc import Mapping
from http import HTTPStatus

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import PlainTextResponse

from optsweep_core.domain.errors import Invalid, UserError
from optsweep_core.domain.service.replies import ProblemDocument
from optsweep_core.storage.faults import OUTAGE, details, explained

log = structlog.get_logger()

MEDIA_TYPE = "application/problem+json"
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def describe(error: Exception) -> ProblemDocument:
    if isinstance(error, RequestValidationError):
        # Only the message is kept: the input may hold NaN, which JSON cannot carry.
        first = error.errors()[0]
        error = Invalid(first["msg"], field=".".join(map(str, first["loc"][1:])) or None)
    elif isinstance(error, OUTAGE):
        log.warning("database unavailable", error=details(error))
        error = explained(error)
    elif isinstance(error, ClientDisconnect):
        error = UserError("The request was cut short")

    field = fix = None
    if isinstance(error, UserError):
        status, cause, field, fix = error.status, error.cause, error.field, error.fix
    elif isinstance(error, HTTPException):
        status, cause = error.status_code, error.detail
    else:
        status, cause, fix = 500, "The server failed", "Its log has the traceback"
    detail = (
        cause if isinstance(error, HTTPException) else str(UserError(cause, field=field, fix=fix))
    )
    return ProblemDocument(
        title=HTTPStatus(status).phrase,
        status=status,
        detail=detail,
        cause=cause,
        field=field,
        fix=fix,
        line=error.line if isinstance(error, UserError) else None,
    )


def problem_response(error: Exception) -> Response:
    problem = describe(error)
    own: Mapping[str, str] | None = getattr(error, "headers", None)
    # Escaping to ASCII also carries text that is not valid Unicode.
    content = json.dumps(problem.model_dump())
    return Response(content, problem.status, own or HEADERS.get(problem.status), MEDIA_TYPE)


def install_handlers(app: FastAPI) -> None:
    async def handle(_: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException) and error.status_code == 413:
            return PlainTextResponse(error.detail, 413)  # `BodyLimit` knows which limit it was.
        if isinstance(error, HTTPException) and error.status_code == 204:
            return Response(status_code=204)
        return problem_response(error)

    expected = (UserError, RequestValidationError, HTTPException, ClientDisconnect, *OUTAGE)
    for kind in (*expected, Exception):
        app.add_exception_handler(kind, handle)
