"""PostgreSQL and Redis servers of our own."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psycopg
import redis


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(condition, seconds=60, what="the condition"):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.05)
    return value


def postgres_folder():
    """Debian keeps the server's programs off the path."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return found[-1] and Path(found[-1]).parent


class Postgres:
    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="optsweep-pg-"))
        # PostgreSQL refuses to run as root.
        self.as_owner = {"cwd": self.folder} | ({"user": "nobody"} if os.geteuid() == 0 else {})
        if "user" in self.as_owner:
            shutil.chown(self.folder, "nobody")
        initdb = [postgres_folder() / "initdb", "-D", "data", "-U", "lab", "-A", "trust"]
        subprocess.run(
            [*initdb, "-E", "UTF8", "-N"], check=True, capture_output=True, **self.as_owner
        )
        self.start()

    def url(self, name="postgres"):
        return f"postgresql://lab@127.0.0.1:{self.port}/{name}"

    def start(self):
        options = ["-D", "data", "-p", str(self.port), "-h", "127.0.0.1", "-k", "", "-N", "300"]
        self.process = subprocess.Popen(
            [postgres_folder() / "postgres", *options], stderr=subprocess.DEVNULL, **self.as_owner
        )
        until(self._answers, what="PostgreSQL")

    def _answers(self):
        try:
            psycopg.connect(self.url()).close()
        except psycopg.OperationalError:
            return False
        return True

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def crash(self):
        """An immediate shutdown: the next start recovers from the log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def close(self):
        self.crash()
        shutil.rmtree(self.folder)


class Redis:
    def __init__(self, password=""):
        self.port, self._password = free_port(), password
        self.url = f"redis://{password and f':{password}@'}127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        options = ["--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        options += ["--requirepass", self._password]
        self.process = subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL)
        until(self._answers, what="Redis")

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def flush(self):
        with redis.Redis.from_url(self.url) as client:
            client.flushall()

    def crash(self):
        self.process.kill()
        self.process.wait()

    close = crash
