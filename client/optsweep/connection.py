"""HTTP to one server: outlasts its restarts, and raises its refusals as the errors they were."""

import logging
import time
from functools import cache
from typing import IO, Any

import httpx2
from pydantic import TypeAdapter, ValidationError

from optsweep_core.domain.errors import Invalid, Unavailable, UserError
from optsweep_core.domain.service.hosts import is_loopback
from optsweep_core.domain.service.replies import ProblemDocument

log = logging.getLogger("optsweep")

# A server that has never answered is more likely mistyped than restarting.
FIRST_CONTACT_SECONDS, RESTART_SECONDS = 3.0, 120.0
LONGEST_PAUSE = 1.0
# The reply to a large upload or a large sweep comes only when it is stored.
TIMEOUT = httpx2.Timeout(600, connect=10)
PASSING = (502, 503, 504)
REFUSALS = {kind.status: kind for kind in UserError.__subclasses__()}
CHECK_THE_URL = "Check the URL, and that `optsweep serve` is running there"


class Connection:
    """Every call that goes through here must be safe to repeat."""

    def __init__(
        self,
        server: str,
        token: str | None,
        retry_seconds: float | None,
        transport: httpx2.BaseTransport | None,
    ) -> None:
        url = _parse_url(server)
        self.url = str(url.copy_with(userinfo=b"")).rstrip("/")
        self._retry_seconds, self._has_answered = retry_seconds, False
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise Invalid("it has characters that no token has", field="token", fix="Copy it again")
        self._http = httpx2.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"} if token else None,
            timeout=TIMEOUT,
            transport=transport,
            # A proxy cannot reach this machine's loopback, and must not see its token.
            trust_env=not is_loopback(url.host),
        )

    def close(self) -> None:
        self._http.close()

    def call[T](self, reply: type[T], method: str, path: str, **request: Any) -> T:
        content = self.send(method, path, **request).content
        try:
            parsed: T = _adapter(reply).validate_json(content)  # type: ignore[arg-type]
        except ValidationError:
            cause = f"{self.url} does not answer as this release of optsweep does"
            raise Unavailable(cause, fix="Check the URL, and the release on both sides") from None
        return parsed

    def send(
        self,
        method: str,
        path: str,
        *,
        deadline: float = float("inf"),
        into: IO[bytes] | None = None,
        **request: Any,
    ) -> httpx2.Response:
        """`deadline`, on the monotonic clock, cuts the retries short. `into` gets the reply."""
        pause, failing_since = 0.05, None
        while True:
            try:
                response = self._request(method, path, into, request)
            except httpx2.RequestError as error:
                self._has_answered |= isinstance(error, httpx2.ReadError | httpx2.ProtocolError)
                cause = f"{self.url} cannot be reached: {str(error) or type(error).__name__}"
                failure: UserError = Unavailable(cause, fix=CHECK_THE_URL)
            else:
                self._has_answered = True
                # The reply to an earlier try may have been lost after it did its work.
                gone = failing_since and method == "DELETE" and response.status_code == 404
                if response.is_success or gone:
                    return response
                failure = self._refusal(response)
                if response.status_code not in PASSING:
                    raise failure
            failing_since = failing_since or time.monotonic()
            if time.monotonic() >= min(failing_since + self._patience(), deadline):
                raise failure
            time.sleep(pause)
            # Say so once, when the pauses reach their longest.
            if pause < LONGEST_PAUSE <= 2 * pause:
                log.warning("%s is not answering. Trying again.", self.url)
            pause = min(2 * pause, LONGEST_PAUSE)

    def _request(
        self, method: str, path: str, into: IO[bytes] | None, request: dict[str, Any]
    ) -> httpx2.Response:
        with self._http.stream(method, path, **request) as response:
            if into is not None and response.is_success:
                into.truncate(into.seek(0))
                into.writelines(response.iter_bytes())
            else:
                response.read()
        return response

    def _patience(self) -> float:
        if self._retry_seconds is not None:
            return self._retry_seconds
        return RESTART_SECONDS if self._has_answered else FIRST_CONTACT_SECONDS

    def _refusal(self, response: httpx2.Response) -> UserError:
        status = response.status_code
        kind = REFUSALS.get(status, UserError if response.is_client_error else Unavailable)
        try:
            problem = ProblemDocument.model_validate_json(response.content)
        except ValidationError:
            moved = f", pointing to {to}" if (to := response.headers.get("location")) else ""
            cause = f"{self.url} answered {status} {response.reason_phrase}{moved}"
            return kind(cause, fix="Check the URL, and any proxy in front of the server")
        fix = "Set OPTSWEEP_TOKEN to one from `optsweep token create`" if status == 401 else None
        refusal = kind(problem.cause or problem.detail, field=problem.field, fix=fix or problem.fix)
        refusal.line = problem.line
        return refusal


@cache
def _adapter(reply: type) -> TypeAdapter[Any]:
    return TypeAdapter(reply)


def _parse_url(server: str) -> httpx2.URL:
    server = server.strip()
    try:
        url = httpx2.URL(server if "://" in server else f"http://{server}")
    except httpx2.InvalidURL as error:
        raise Invalid(f"it is not a URL: {error}", field="server") from None
    # Guessing http for another machine would send the token in the clear.
    schemeless = "://" not in server and not is_loopback(url.host)
    if schemeless or url.scheme not in ("http", "https") or not url.host:
        fix = "Write it as https://HOST or http://HOST:PORT"
        raise Invalid("it is not an HTTP URL", field="server", fix=fix)
    return url
