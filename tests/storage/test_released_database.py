"""A database of release 0.1.0 opens whole.

`schema_0001.jsonl` has the rows that this release wrote for a data set, a finished sweep on it, a
waiting sweep and a token. Only the workers' names and the token's digest were replaced.
"""

import json
from contextlib import closing
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import JSON, MetaData, select

from optsweep_core.domain.spec import parse_spec
from optsweep_core.storage import intake
from optsweep_core.storage.database import Database
from optsweep_migrations import schema
from tests.support.lab import Lab

LINES = Path(__file__).with_name("schema_0001.jsonl").read_text().splitlines()
WAITING = {"name": "waiting", "n_samples": 50, "n_features": 2, "condition_number": 10}
WAITING |= {"optimizer": "sgd", "steps": 3, "seed": {"min": 0, "max": 2}}


def decoded(column, value):
    if isinstance(value, dict):
        return bytes.fromhex(value["hex"])
    return json.loads(value) if isinstance(column.type, JSON) else value


def write_released(db):
    """Returns the tables as that release knew them."""
    config, released = Config(), MetaData()
    config.set_main_option("script_location", str(schema.FOLDER))
    with db.transaction() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        released.reflect(connection)
        for name, row in map(json.loads, LINES):
            table = released.tables[name]
            values = {key: decoded(table.c[key], value) for key, value in row.items()}
            connection.execute(table.insert(), values)
        if not db.sqlite:
            for name in ("sweeps", "runs", "tokens"):
                connection.exec_driver_sql(f"SELECT setval('{name}_id_seq', max(id)) FROM {name}")
    return [table for table in released.sorted_tables if table.name != "alembic_version"]


def rows_of(db, tables):
    with db.connect() as connection:
        return [connection.execute(select(t).order_by(*t.primary_key)).all() for t in tables]


def test_every_row_stays_and_the_work_goes_on_without_reusing_them(settings):
    with closing(Database(settings)) as db:
        tables = write_released(db)
        before = rows_of(db, tables)
        schema.upgrade(db)
        assert rows_of(db, tables) == before
        assert sum(map(len, before)) == len(LINES)

    with Lab(settings.data_dir, 1, database_url=settings.database_url) as lab:
        lab.http.headers["Authorization"] = "Bearer osw_released"
        assert lab.wait(2)["counts"]["done"] == 3
        old = lab.runs(1)
        assert len(lab.get(f"/v1/runs/{old[0]['id']}")["trace"]["loss"]) == 4
        for summary in lab.get("/v1/summaries"):
            assert lab.get(f"/v1/sweeps/1/summaries/{summary['name']}")["complete"]
        assert "No κ was stored with 4 runs" in str(lab.get("/v1/sweeps/1/summaries/conditioning"))

        again = lab.runs(lab.run(lab.get("/v1/sweeps/1")["spec"]))
        assert not any(run["reused"] for run in again)
        for one, other in zip(old, again, strict=True):
            assert abs(one["final_loss"] / other["final_loss"] - 1) < 1e-12


def test_a_key_that_was_used_before_the_upgrade_still_finds_its_sweep(settings):
    with closing(Database(settings)) as db:
        write_released(db)
        schema.upgrade(db)
        assert intake.find_repeat(db, "local", "once", parse_spec(WAITING)) == 2
