"""Commands on a data folder, alone and beside a server."""

import json

import optsweep
from tests.support.lab import SMALL, Lab
from tests.support.programs import until


def test_a_server_takes_up_a_local_submit_and_honours_local_tokens(command, tmp_path, monkeypatch):
    submitted = command("submit", "-", stdin=json.dumps(SMALL).encode())
    assert "No worker is alive" in submitted.err
    assert "optsweep serve" in submitted.err
    assert "blocked" in command("list").out

    (secret,) = command("token", "create", "someone").out.splitlines()
    with Lab(tmp_path / "data", workers=1) as lab:
        assert "OPTSWEEP_TOKEN" in command("list", "--server", lab.url, status=4).err
        monkeypatch.setenv("OPTSWEEP_TOKEN", secret)
        assert command("watch", 1, "--server", lab.url, "--json").json["state"] == "done"
        assert "belongs to 'local'" in command("delete", 1, "--server", lab.url, status=4).err

        listing = command("token", "list").out
        assert "someone" in listing
        assert secret not in listing
        command("token", "revoke", "someone")
        command("list", "--server", lab.url, status=4)
    command("token", "revoke", "someone", status=3)
    assert command("token", "list", "--json").json[0]["revoked_at"]


def test_a_bad_setting_is_named(command, monkeypatch):
    monkeypatch.setenv("OPTSWEEP_LEASE_SECONDS", "soon")
    assert "OPTSWEEP_LEASE_SECONDS" in command("list", status=2).err


def test_one_local_client_serves_a_second_sweep_after_its_workers_have_reported(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("OPTSWEEP_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("OPTSWEEP_LEASE_SECONDS", "3")
    with optsweep.local(workers=1) as client:
        first = client.wait(client.submit(SMALL), progress=False)
        until(lambda: client.workers()[0].seen_at > first.finished_at)
        assert client.wait(client.submit(SMALL | {"seed": 1}), progress=False).state == "done"
