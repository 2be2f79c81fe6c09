import gc
import io
import json
import os
import signal
import sys
from dataclasses import dataclass

import pytest
import structlog

from optsweep import Client
from optsweep_cli.commands import main

GRID = {
    "name": "grid",
    "n_samples": 100,
    "n_features": 4,
    "condition_number": [10, 100],
    "optimizer": ["sgd", {"name": "momentum", "momentum": [0.5, 0.9]}],
    "lr": [0.001, 1],
    "steps": 20,
}


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs `optsweep` in this process, in an empty folder and on an empty data folder."""
    for name in [name for name in os.environ if name.startswith("OPTSWEEP_")]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    monkeypatch.setenv("OPTSWEEP_DATA_DIR", str(tmp_path / "data"))
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)

    def run(*arguments, stdin=b"", status=0):
        monkeypatch.setattr(sys, "argv", ["optsweep", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as ending:
            main()
        outcome = Outcome(ending.value.code, *capsys.readouterr())
        assert outcome.status == status, outcome
        return outcome

    # The command takes the process for its own.
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers, threshold = {stop: signal.getsignal(stop) for stop in stops}, gc.get_threshold()
    monkeypatch.setattr(gc, "freeze", lambda: None)
    yield run
    gc.set_threshold(*threshold)
    structlog.reset_defaults()
    for stop, handler in handlers.items():
        signal.signal(stop, handler)


@pytest.fixture
def remote(command, lab, monkeypatch):
    """The command, on the shared server."""
    monkeypatch.setenv("OPTSWEEP_SERVER", lab.url)
    return command


@pytest.fixture(scope="session")
def client(lab):
    with Client(lab.url, token="") as connected:
        yield connected


@pytest.fixture(scope="session")
def grid(client):
    """A finished sweep of 12 runs, of which the 6 at rate 1 diverged."""
    return client.wait(client.submit(GRID), progress=False)
