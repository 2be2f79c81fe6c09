"""A running optsweep, made of the commands that a user would type."""

import json
import os
import subprocess
import sys
from contextlib import closing, suppress

import httpx2
import psutil

from optsweep_core.settings import Settings
from optsweep_core.storage.database import Database
from tests.support.programs import free_port, until

COMMAND = [sys.executable, "-m", "optsweep"]
SMALL = {"n_samples": 200, "n_features": 5, "condition_number": 10, "optimizer": "sgd"}


def environment(folder, **settings):
    """The environment with only these `OPTSWEEP_*` settings, and data in this folder."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("OPTSWEEP_")}
    given = {"data_dir": folder, **settings}
    return inherited | {f"OPTSWEEP_{k.upper()}": str(v) for k, v in given.items() if v is not None}


class Lab:
    """With `broker_url` among the settings, each of the workers is an `optsweep worker`."""

    def __init__(self, folder, workers=2, *, env=None, plugins=(), **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port, self._workers = folder, free_port(), workers
        self.env = environment(folder, **settings) | (env or {})
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx2.Client(base_url=self.url, timeout=120, trust_env=False)
        self.log = folder / "log.txt"
        self.celery = bool(settings.get("broker_url"))
        self.celery_workers = []
        self._started = []
        self._plugins = [word for file in plugins for word in ("--plugin", file)]

    def __enter__(self):
        try:
            self.start_server()
            if self.celery:
                for _ in range(self._workers):
                    self.start_worker()
                until(lambda: len(self.slots()) == self._workers, 120, "the workers")
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.http.close()
        for process in self._started:
            if process.poll() is None:
                kill_tree(process)

    def spawn(self, *arguments, env=None):
        with self.log.open("ab") as log:
            command = [*COMMAND, *map(str, arguments)]
            process = subprocess.Popen(command, env=self.env | (env or {}), stdout=log, stderr=log)
        self._started.append(process)
        return process

    def start_server(self, healthy=True):
        plugins = () if self.celery else self._plugins
        self.server = self.spawn("serve", "--port", self.port, "--workers", self._workers, *plugins)
        until(lambda: self._answers(healthy), 120, "the server")

    def _answers(self, healthy):
        assert self.server.poll() is None, self.log.read_text()
        with suppress(httpx2.TransportError):
            return self.http.get("/health").is_success or not healthy

    def start_worker(self, concurrency=1, env=None):
        words = "worker", "--concurrency", concurrency, *self._plugins
        self.celery_workers.append(self.spawn(*words, env=env))
        return self.celery_workers[-1]

    def get(self, path, **params):
        reply = self.http.get(path, params=params or None)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def events(self):
        """The log so far. Every whole line of it must be JSON."""
        *lines, _ = self.log.read_text().split("\n")
        assert not [line for line in lines if not line.startswith("{")]
        return [json.loads(line) for line in lines]

    def sql(self, statement):
        """The rows that a statement gives on this lab's database."""
        url = self.env.get("OPTSWEEP_DATABASE_URL")
        settings = Settings(data_dir=self.env["OPTSWEEP_DATA_DIR"], database_url=url)
        with closing(Database(settings)) as db, db.connect() as connection:
            return [tuple(row) for row in connection.exec_driver_sql(statement)]

    def slots(self):
        return [worker for worker in self.get("/v1/workers") if worker["alive"]]

    def submit(self, spec, headers=None):
        body = {"json": spec} if isinstance(spec, dict) else {"content": spec}
        reply = self.http.post("/v1/sweeps", headers=headers, **body)
        assert reply.status_code == 202, reply.text
        return reply.json()["id"]

    def wait(self, sweep_id, seconds=110):
        path, params = f"/v1/sweeps/{sweep_id}", {"wait": seconds}
        sweep = self.http.get(path, params=params, timeout=seconds + 30).raise_for_status().json()
        assert sweep["finished_at"], (sweep, self.log.read_text()[-3000:])
        return sweep

    def run(self, spec):
        """Submit, wait, and return the sweep's id."""
        return self.wait(self.submit(spec))["id"]

    def runs(self, sweep_id, **params):
        items, cursor = [], 0
        while cursor is not None:
            page = self.get(f"/v1/sweeps/{sweep_id}/runs", limit=1000, cursor=cursor, **params)
            items, cursor = items + page["items"], page["next"]
        return items


def tree(process):
    """A process that we started, and its descendants."""
    return [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]


def kill_tree(process):
    for member in tree(process):
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()
