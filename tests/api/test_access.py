from contextlib import closing

import pytest
from starlette.testclient import TestClient

from optsweep_api.app import create_app
from optsweep_api.services import Services
from optsweep_cli.hosting.configuration import migrated_database
from optsweep_core.settings import Settings
from optsweep_core.storage import tokens
from optsweep_core.storage.database import Database
from tests.support.lab import SMALL, Lab


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A server that was open until its first token was made, with its database."""
    with Lab(tmp_path_factory.mktemp("guarded"), workers=0) as lab:
        assert lab.http.get("/v1/sweeps").status_code == 200
        with closing(Database(Settings(data_dir=lab.folder, database_url=None))) as db:
            tokens.create(db, "first")
            yield lab, db


def bearer(db, name, admin=False):
    return {"Authorization": f"Bearer {tokens.create(db, name, admin=admin)}"}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Host": "["},
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Origin": "https://elsewhere.example", "Authorization": "Bearer made-up"},
    ],
    ids=str,
)
def test_an_open_server_refuses_foreign_hosts_and_origins(lab, headers):
    assert lab.http.post("/v1/sweeps", json=SMALL, headers=headers).status_code == 403


def test_an_open_server_serves_its_own_pages(lab):
    assert lab.http.get("/v1/sweeps", headers={"Origin": lab.url}).status_code == 200
    assert lab.http.get("/v1/sweeps", headers={"Host": f"localhost:{lab.port}"}).status_code == 200


def test_once_a_token_exists_every_call_but_health_needs_one(guarded):
    lab, db = guarded
    paths = lab.http.get("/openapi.json", headers=bearer(db, "reader")).json()["paths"]
    calls = [(method, path) for path in paths for method in paths[path] if path != "/health"]
    assert len(calls) > 15
    for method, path in [*calls, ("get", "/openapi.json"), ("get", "/")]:
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            assert lab.http.request(method, path, headers=headers).status_code == 401, path
    assert lab.get("/health")["status"] == "ok"


def test_all_read_but_only_the_owner_or_an_admin_controls(guarded):
    lab, db = guarded
    owner, other, admin = bearer(db, "owner"), bearer(db, "other"), bearer(db, "root", admin=True)
    path = f"/v1/sweeps/{lab.submit(SMALL, owner)}"
    assert lab.http.get(path, headers=other).json()["owner"] == "owner"
    for method, rest in [("POST", "/cancel"), ("POST", "/retry"), ("DELETE", "")]:
        assert lab.http.request(method, path + rest, headers=other).status_code == 403
    assert lab.http.post(f"{path}/cancel", headers=owner).status_code == 200
    assert lab.http.delete(path, headers=admin).status_code == 204


def test_idempotency_keys_belong_to_their_owner(guarded):
    lab, db = guarded
    ids = {lab.submit(SMALL, bearer(db, name) | {"Idempotency-Key": "k"}) for name in "ab"}
    assert len(ids) == 2


def test_tokens_are_stored_hashed_and_revoking_all_opens_nothing(guarded):
    lab, db = guarded
    headers = bearer(db, "leaver")
    secret = headers["Authorization"].split()[1].encode()
    assert lab.http.get("/v1/sweeps", headers=headers).status_code == 200
    assert not any(secret in file.read_bytes() for file in lab.folder.iterdir() if file.is_file())
    for token in tokens.list_tokens(db):
        tokens.revoke(db, str(token.id))
    assert lab.http.get("/v1/sweeps", headers=headers).status_code == 401
    assert lab.http.get("/v1/sweeps").status_code == 401


def test_a_server_that_listens_further_out_needs_a_token_before_any_exists(tmp_path):
    settings = Settings(data_dir=tmp_path, database_url=None)
    with migrated_database(settings) as db:
        client = TestClient(create_app(Services(settings, db, exposed=True)))
        assert client.get("/v1/sweeps").status_code == 401
        assert client.get("/v1/sweeps", headers=bearer(db, "someone")).status_code == 200


@pytest.mark.parametrize("name", ["os.system", "../plugin.py", "torch.optim:SGD"])
def test_no_request_names_code_to_import(lab, name):
    reply = lab.http.post("/v1/sweeps", json=SMALL | {"optimizer": name})
    assert (reply.status_code, reply.json()["field"]) == (422, "optimizer")


def test_a_data_set_is_never_a_path(lab):
    (file := lab.folder / "table.csv").write_text("x,y\n1,2\n")
    reply = lab.http.post("/v1/sweeps", json={"dataset": str(file), "optimizer": "sgd"})
    assert (reply.status_code, reply.json()["field"]) == (422, "dataset")


def test_an_event_stream_closes_once_its_token_is_revoked(guarded):
    lab, db = guarded
    headers = bearer(db, "listener")
    path = f"/v1/sweeps/{lab.submit(SMALL, headers)}/events"
    with lab.http.stream("GET", path, headers=headers, timeout=12) as stream:
        tokens.revoke(db, "listener")
        assert stream.read().count(b"data:") == 1
