"""docker-compose.yml, with its own commands and health checks run outside Docker."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import httpx2
import psycopg
import pytest
from psycopg import sql
from ruamel.yaml import YAML

from tests.support.lab import SMALL, Lab, environment, kill_tree
from tests.support.programs import Postgres, free_port, postgres_folder, until

ROOT = Path(__file__).parents[2]
COMPOSE = YAML(typ="safe").load(ROOT / "docker-compose.yml")
SERVICES = COMPOSE["services"]
PASSWORD = "p@ss:w/rd?#%41 &'\"$x"


def test_only_the_api_is_published_and_no_password_has_a_default():
    assert [name for name, service in SERVICES.items() if "ports" in service] == ["api"]
    assert [name for name, service in SERVICES.items() if "profiles" in service] == ["gpu-worker"]
    assert COMPOSE["x-password"].startswith("${OPTSWEEP_PASSWORD:?")
    assert SERVICES["db"]["environment"]["POSTGRES_PASSWORD"] == COMPOSE["x-password"]
    assert "\nUSER optsweep\n" in (ROOT / "Dockerfile").read_text()


class Native:
    """Runs a service's command here: names of hosts become loopback, and ports free ones."""

    def __init__(self, folder, postgres):
        self.api_port, self.redis_port = str(free_port()), str(free_port())
        self._swaps = {
            "@db/": "@127.0.0.1/",
            "redis:6379": f"127.0.0.1:{self.redis_port}",
            "8000": self.api_port,
            COMPOSE["x-password"]: PASSWORD,
        }
        path = [str(Path(sys.executable).parent), str(postgres_folder()), os.environ["PATH"]]
        self._env = environment(folder) | {"PATH": ":".join(path), "PGPORT": str(postgres.port)}

    def _local(self, text):
        return next((text.replace(a, b) for a, b in self._swaps.items() if a in text), text)

    def start(self, name, command, **options):
        program, *arguments = map(self._local, command)
        port = {"redis-server": "--port", "redis-cli": "-p"}.get(program)
        own = {key: self._local(value) for key, value in SERVICES[name]["environment"].items()}
        command = [program, *([port, self.redis_port] if port else []), *arguments]
        return subprocess.Popen(command, env=self._env | own, text=True, **options)

    def is_healthy(self, name):
        kind, *command = SERVICES[name]["healthcheck"]["test"]
        assert kind == "CMD"
        return self.start(name, command).wait() == 0


def create_account(postgres):
    """What the database's image does with its variables."""
    user, database = (SERVICES["db"]["environment"][f"POSTGRES_{key}"] for key in ("USER", "DB"))
    rules = postgres.folder / "data" / "pg_hba.conf"
    rules.write_text(f"host all {user} all scram-sha-256\n{rules.read_text()}")
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        connection.execute(sql.SQL(f"CREATE USER {user} PASSWORD {{}}").format(PASSWORD))
        connection.execute(f"CREATE DATABASE {database} OWNER {user}")
        connection.execute("SELECT pg_reload_conf()")


@pytest.mark.usefixtures("redis")
def test_the_services_become_healthy_and_run_a_sweep_with_an_awkward_password(tmp_path, postgres):
    native = Native(tmp_path, postgres)
    create_account(postgres)
    assert native.is_healthy("db")
    with ExitStack() as stack:
        for name in ("redis", "api", "worker"):
            assert not native.is_healthy(name)
            stack.callback(kill_tree, native.start(name, SERVICES[name]["command"]))
            until(lambda name=name: native.is_healthy(name), 120, name)

        http = httpx2.Client(base_url=f"http://127.0.0.1:{native.api_port}", trust_env=False)
        stack.enter_context(http)
        assert http.post("/v1/sweeps", json=SMALL).status_code == 401
        create = ["optsweep", "token", "create", "admin", "--admin"]
        token, _ = native.start("api", create, stdout=subprocess.PIPE).communicate()
        http.headers["Authorization"] = f"Bearer {token.strip()}"
        location = http.post("/v1/sweeps", json=SMALL).headers["Location"]
        assert http.get(location, params={"wait": 100}, timeout=110).json()["state"] == "done"


def test_the_way_off_postgresql_17_keeps_the_results_and_the_old_files(tmp_path, postgres):
    """With this machine's PostgreSQL standing in for both versions."""
    with closing(Postgres()) as old, closing(Postgres()) as new:
        for server in (old, new):
            with psycopg.connect(server.url(), autocommit=True) as connection:
                connection.execute("CREATE USER optsweep SUPERUSER")
                connection.execute("CREATE DATABASE optsweep OWNER optsweep")
        with Lab(tmp_path, 1, database_url=old.url("optsweep")) as lab:
            before = lab.get(f"/v1/runs/{lab.runs(lab.run(SMALL))[0]['id']}")
        old.crash()

        volume, path = old.folder / "data", f"{postgres_folder()}:{os.environ['PATH']}"
        env = {"PATH": path, "PGDATA": str(volume), "PGPORT": str(old.port)}
        script = (ROOT / "scripts" / "leave-postgres-17.sh").read_bytes()
        subprocess.run(["bash"], input=script, env=env, check=True, **old.as_owner)
        assert [file.name for file in volume.iterdir()] == [".17"]
        assert (volume / ".17" / "PG_VERSION").exists()

        page = (ROOT / "docs" / "operations.md").read_text()
        restore = re.search(r"exec db (pg_restore .*) /var/lib/postgresql/(\.17\S+)", page)
        env |= {"PGHOST": "127.0.0.1", "PGPORT": str(new.port)}
        subprocess.run([*restore[1].split(), volume / restore[2]], env=env, check=True)
        with Lab(tmp_path, 0, database_url=new.url("optsweep")) as lab:
            assert lab.get(f"/v1/runs/{before['id']}") == before
