"""The client on a network that fails. Only servers that a test starts are ever called."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from optsweep import Client, Invalid, NotFound, Unavailable
from tests.support.lab import SMALL, Lab, kill_tree
from tests.support.programs import free_port, until


class LosesReplies(httpx2.HTTPTransport):
    """Delivers every request, and loses the first two replies to each that changes something."""

    lost = 0

    def handle_request(self, request):
        response = super().handle_request(request)
        if request.method != "GET":
            self.lost = (self.lost + 1) % 3
            if self.lost:
                response.close()
                raise httpx2.ReadError("connection reset")
        return response


def answering(*responses, **arguments):
    replies = iter(responses)
    transport = httpx2.MockTransport(lambda _: next(replies))
    return Client("https://lab.invalid", transport=transport, **arguments)


def test_lost_replies_never_do_a_thing_twice(lab, client, tmp_path):
    name = uuid.uuid4().hex
    (file := tmp_path / f"{name}.csv").write_text("x,y\n1,2\n2,4\n3,7\n")
    with Client(lab.url, transport=LosesReplies()) as unlucky:
        sweep = unlucky.submit(SMALL | {"name": name})
        assert [other.id for other in client.sweeps() if other.name == name] == [sweep.id]
        assert unlucky.upload(file, "y").n_samples == 3
        assert [data.name for data in client.datasets() if name in data.name] == [name]
        unlucky.delete(sweep)
    with pytest.raises(NotFound):
        client.delete(sweep)


def test_a_wait_and_a_submit_ride_out_a_restart(tmp_path, caplog):
    with Lab(tmp_path, workers=0) as lab, Client(lab.url) as client, ThreadPoolExecutor() as pool:
        first = client.submit(SMALL)
        waiting = pool.submit(client.wait, first, progress=False, timeout=100)
        kill_tree(lab.server)
        submitting = pool.submit(client.submit, SMALL)
        until(lambda: "Trying again" in caplog.text)
        lab.start_server()
        assert submitting.result().id == first.id + 1
        client.cancel(first)
        assert waiting.result().state == "cancelled"


def test_a_gateway_error_is_tried_again_and_a_server_error_is_not():
    recovering = answering(
        httpx2.Response(502), httpx2.Response(503), httpx2.Response(200, json=[])
    )
    assert recovering.workers() == []
    with pytest.raises(Unavailable, match="500"):
        answering(httpx2.Response(500)).workers()


def test_a_server_that_is_not_there_is_named_without_its_password():
    port = free_port()
    with pytest.raises(Unavailable, match=f"^http://127.0.0.1:{port} cannot be reached"):
        Client(f"http://me:secret@127.0.0.1:{port}", retry_seconds=0).workers()


def test_another_kind_of_server_is_told_apart():
    with pytest.raises(Unavailable, match="does not answer as"):
        answering(httpx2.Response(200, html="<h1>Welcome</h1>")).workers()
    with pytest.raises(Unavailable, match=r"pointing to https://other\.invalid"):
        answering(httpx2.Response(301, headers={"Location": "https://other.invalid"})).workers()


def test_the_environment_gives_the_server_and_the_token(monkeypatch):
    seen = []
    transport = httpx2.MockTransport(lambda r: seen.append(r) or httpx2.Response(200, json=[]))
    monkeypatch.setenv("OPTSWEEP_SERVER", "https://lab.invalid/bench/")
    monkeypatch.setenv("OPTSWEEP_TOKEN", "osw_abc\r\n")
    Client(transport=transport).workers()
    assert seen[0].url == "https://lab.invalid/bench/v1/workers"
    assert seen[0].headers["Authorization"] == "Bearer osw_abc"
    monkeypatch.delenv("OPTSWEEP_SERVER")
    assert Client(transport=transport).url == "http://127.0.0.1:8000"


def test_loopback_ignores_proxy_variables(lab, monkeypatch):
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    with Client(lab.url.removeprefix("http://"), retry_seconds=0) as client:
        assert client.optimizers()


@pytest.mark.parametrize(
    "server", ["lab.invalid:8000", "ftp://lab.invalid", "http://", "http://a:b"]
)
def test_a_url_that_is_not_plainly_http_is_refused(server):
    with pytest.raises(Invalid, match=r"^server: "):
        Client(server)
