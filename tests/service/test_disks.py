"""A full disk and a damaged database name their cause, and nothing is lost."""

import os
import sqlite3
import subprocess
from contextlib import closing

import pytest

from optsweep_core.settings import Settings
from optsweep_core.storage.database import Database
from optsweep_migrations import schema
from tests.support.disks import can_mount, fill, small_disk
from tests.support.lab import COMMAND, SMALL, Lab, environment
from tests.support.programs import until

TRACES = SMALL | {"steps": 1999, "lr": {"min": 1e-4, "max": 1e-3, "count": 100}, "reuse": False}


@pytest.fixture
def disk(tmp_path):
    if not can_mount(tmp_path):
        pytest.skip("only root can make a small disk")
    with small_disk(tmp_path / "disk", 96) as folder:
        yield folder


def refusal(folder, *words):
    done = subprocess.run(
        [*COMMAND, *words], env=environment(folder), capture_output=True, text=True, timeout=100
    )
    assert done.returncode == 6
    assert "Traceback" not in done.stderr
    return " ".join(done.stderr.split())


def test_on_a_full_disk_a_delete_frees_space_and_the_work_goes_on(disk, tmp_path):
    with Lab(tmp_path, 1, data_dir=disk) as lab:
        old = lab.run(TRACES | {"seed": [1, 2, 3]})
        # The file itself lacks the pages that are still in its log.
        ((size,),) = lab.sql(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
        plan = lab.http.post("/v1/sweeps/plan", json=TRACES | {"seed": [1, 2, 3]}).json()
        assert plan["disk_bytes"] == pytest.approx(size, rel=0.2)
        plan = lab.http.post("/v1/sweeps/plan", json=TRACES | {"seed": {"min": 1, "max": 900}})
        assert "disk" in [warning["code"] for warning in plan.json()["warnings"]]

        spare = lab.submit(SMALL | {"hardware": "absent"})
        going = lab.submit(TRACES | {"engine": "rows"})
        fill(disk)
        refused = lab.http.post("/v1/sweeps", json=SMALL)
        assert (refused.status_code, "disk is full" in refused.text) == (507, True)
        health = lab.http.get("/health")
        assert (health.status_code, "disk is full" in health.text) == (503, True)
        assert "disk is full" in lab.get(f"/v1/sweeps/{going}")["blocked"]
        assert lab.http.post(f"/v1/sweeps/{spare}/cancel").is_success
        assert "disk is full" in refusal(disk, "run", "paper", "--out", tmp_path / "out")

        lab.server.terminate()
        assert lab.server.wait(60) == 0
        lab.start_server(healthy=False)
        assert lab.http.delete(f"/v1/sweeps/{old}").is_success
        assert lab.wait(going)["counts"]["done"] == 100
        until(lambda: lab.http.get("/health").is_success)
        assert (disk / "optsweep.db").stat().st_size < size / 2
        assert lab.sql("PRAGMA integrity_check") == [("ok",)]


def stored_database(folder):
    with closing(Database(Settings(data_dir=folder, database_url=None))) as db:
        schema.upgrade(db)
    return folder / "optsweep.db"


def test_a_junk_or_truncated_database_gets_one_sentence(tmp_path):
    file = stored_database(tmp_path)
    os.truncate(file, file.stat().st_size // 2)
    assert "The database is damaged" in refusal(tmp_path, "list")
    file.write_text("This is no database. " * 100)
    assert "is not a SQLite database" in refusal(tmp_path, "serve", "--port", "0")


def test_a_read_only_database_gets_one_sentence(disk):
    stored_database(disk)
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    assert "write to" in refusal(disk, "serve", "--port", "0")


def test_a_damaged_page_fails_the_health_check_and_the_rest_is_served(tmp_path):
    file = stored_database(tmp_path)
    with closing(sqlite3.connect(file)) as raw, file.open("r+b") as pages:
        (page,) = raw.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'traces'").fetchone()
        pages.seek((page - 1) * 4096)
        pages.write(b"junk" * 1024)
    with closing(lab := Lab(tmp_path, 0)):
        lab.start_server(healthy=False)
        health = until(lambda: (reply := lab.http.get("/health")).is_error and reply)
        assert (health.status_code, "is damaged" in health.text) == (503, True)
        assert lab.get("/v1/sweeps")["items"] == []
