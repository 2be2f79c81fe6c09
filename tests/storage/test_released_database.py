"""A database of release 0.1.0 opens whole, and its work goes on."""

import io
import json
import math
import signal
import struct
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from optsweep_core.planning.spec import parse_spec
from optsweep_core.storage import intake
from optsweep_core.storage.database import Database
from optsweep_migrations import schema
from tests.support.lab import Lab
from tests.support.released import MIGRATE, TOKEN, multiply_runs, rows_of, write_released

# These only repeated what the runs hold.
DROPPED = ("layout", "runs_per_problem")
UNFINISHED = {"name": "unfinished", "n_samples": 50, "n_features": 2, "condition_number": 10}
UNFINISHED |= {"model": ["logistic", "mlp"], "width": 2, "optimizer": ["sgd", "lbfgs"]}
UNFINISHED |= {"steps": 3, "seed": {"min": 0, "max": 1}}


@pytest.fixture
def old(settings):
    with closing(Database(settings)) as db:
        yield db, write_released(db)


def migrated_rows(old):
    """The released columns, less the count of classes that a data set's description has gained."""
    rows = rows_of(*old, DROPPED)
    assert rows["datasets"][0]["document"].pop("n_classes") == 3
    return rows


def migrate(settings, preparation=""):
    command = [
        sys.executable,
        "-c",
        MIGRATE,
        settings.database_url or f"sqlite:///{settings.data_dir}/optsweep.db",
        preparation,
    ]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True)


def test_every_row_stays_and_the_work_goes_on_without_reusing_them(settings, old):
    before = rows_of(*old, DROPPED)
    schema.upgrade(old[0])
    assert migrated_rows(old) == before
    assert [run["state"] for run in before["runs"][6:]] == [
        *["done"] * 3,
        "running",
        *["pending"] * 4,
    ]

    with Lab(settings.data_dir, 1, database_url=settings.database_url, lease_seconds=2) as lab:
        assert lab.http.get("/v1/sweeps").status_code == 401
        lab.http.headers["Authorization"] = f"Bearer {TOKEN}"
        assert lab.wait(2)["counts"]["done"] == 8
        table = np.load(io.BytesIO(lab.http.get("/v1/datasets/line/table.npy").content))
        assert table.tolist() == [[1, 2], [2, 4], [3, 7], [4, 7]]
        for stored in before["traces"]:
            served = lab.get(f"/v1/runs/{stored['run_id']}")["trace"]
            assert list(served) == ["step", "loss", "gradient_norm", "data_passes", "relative_gap"]
            points = struct.iter_unpack("<5d", stored["points"])
            expected = [tuple(None if math.isnan(x) else x for x in point) for point in points]
            assert list(zip(*served.values(), strict=True)) == expected

        for summary in lab.get("/v1/summaries"):
            assert lab.get(f"/v1/sweeps/1/summaries/{summary['name']}")["complete"]
        assert "No κ was stored with 4 runs" in str(lab.get("/v1/sweeps/1/summaries/conditioning"))
        assert [run["id"] for run in lab.runs(1, **{"model.width": 3, "optimizer.beta1": 0.5})] == [
            6
        ]
        assert 'name="width" value="3"' in lab.http.get("/sweeps/1").text

        for sweep_id in (1, 2):
            again = lab.run(lab.get(f"/v1/sweeps/{sweep_id}")["spec"] | {"reuse": sweep_id == 1})
            for one, other in zip(lab.runs(sweep_id), lab.runs(again), strict=True):
                assert not other["reused"]
                assert one["final_loss"] == pytest.approx(other["final_loss"], rel=1e-9)
            # What the migration filled in is what this release would have written.
            for query in (
                "problem_end, method_number, model_options FROM runs WHERE sweep_id={} ORDER BY id",
                # Adam has gained an option since, which an older run does not hold.
                """label, name, replace(options, ', "decoupled_weight_decay": false', '')"""
                " FROM variants WHERE sweep_id = {} ORDER BY factor, position",
            ):
                assert lab.sql(f"SELECT {query.format(sweep_id)}") == lab.sql(
                    f"SELECT {query.format(again)}"
                )
            levels = "SELECT CAST(levels AS TEXT) FROM definitions WHERE sweep_id = {}"
            migrated, written = (
                json.loads(lab.sql(levels.format(i))[0][0]) for i in (sweep_id, again)
            )
            assert migrated == written


def test_a_key_that_was_used_before_the_upgrade_still_finds_its_sweep(old):
    schema.upgrade(old[0])
    assert intake.find_repeat(old[0], "local", "once", parse_spec(UNFINISHED)) == 2


def test_a_migration_that_is_killed_at_its_last_statement_loses_nothing(settings, old):
    multiply_runs(*old, 5000)  # More than SQLite's cache holds, so that changes reach the disk.
    before, kept = rows_of(*old), rows_of(*old, DROPPED)
    kill = """
import os, sqlalchemy
head = max(schema.FOLDER.glob("versions/r*.py")).name[1:5]
@sqlalchemy.event.listens_for(db.engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if f"SET version_num='{head}'" in statement:
        os.kill(os.getpid(), 9)
"""
    assert migrate(settings, kill).returncode == -signal.SIGKILL
    assert rows_of(*old) == before
    assert not schema.is_current(old[0])
    schema.upgrade(old[0])
    assert migrated_rows(old) == kept


@pytest.mark.skipif(sys.platform != "linux", reason="the peak of memory is read from /proc")
@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
@pytest.mark.slow
def test_a_million_runs_migrate_in_bounded_memory(settings, old):
    """On PostgreSQL the same statements run in the server: see `benchmarks/migration.py`."""
    db, tables = old
    multiply_runs(db, tables, 1_000_000)
    before, after = map(int, migrate(settings).stdout.split())
    assert after - before < 40_000
    with db.connect() as connection:
        filled = "SELECT count(*) FROM runs WHERE model_name = 'mlp' AND problem_end > ordinal"
        assert connection.exec_driver_sql(filled).scalar() == 1_000_008
    for file in settings.data_dir.iterdir():
        file.unlink()  # They take 2 GB.
