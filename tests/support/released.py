"""Databases as release 0.1.0 (commit 6da0e00) wrote them, on SQLite and on PostgreSQL.

Each file in `tests/storage/released` has every row that the release wrote for a data set, a token,
a finished sweep, and a sweep that was stopped with runs done, running and pending. Only the
workers' names and the token's digest were replaced.
"""

import json
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import JSON, MetaData, select

from optsweep_migrations import schema

FOLDER = Path(__file__).parents[1] / "storage" / "released"
TOKEN = "osw_released"
# Gives the peak of its own memory in kB, before and after it migrates.
MIGRATE = """
import sys
import alembic.command
from optsweep_core.settings import Settings
from optsweep_core.storage.database import Database
from optsweep_migrations import schema

def peak():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))

db = Database(Settings(database_url=sys.argv[1]))
exec(sys.argv[2])
before = peak()
schema.upgrade(db)
print(before, peak())
"""


def write_released(db):
    """Returns the tables as that release knew them."""
    config, released = Config(), MetaData()
    config.set_main_option("script_location", str(schema.FOLDER))
    lines = (FOLDER / f"0001-{db.engine.dialect.name}.jsonl").read_text().splitlines()
    with db.transaction() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        released.reflect(connection)
        for name, row in map(json.loads, lines):
            table = released.tables[name]
            values = {key: _decoded(table.c[key], value) for key, value in row.items()}
            connection.execute(table.insert(), values)
        if not db.sqlite:
            for name in ("sweeps", "runs", "tokens"):
                connection.exec_driver_sql(f"SELECT setval('{name}_id_seq', max(id)) FROM {name}")
    return {name: table for name, table in released.tables.items() if name != "alembic_version"}


def _decoded(column, value):
    if isinstance(value, dict):
        return bytes.fromhex(value["hex"])
    return json.loads(value) if isinstance(column.type, JSON) else value


def rows_of(db, tables, without=()):
    found = {}
    with db.connect() as connection:
        for name, table in tables.items():
            query = select(*(column for column in table.c if column.name not in without))
            found[name] = connection.execute(query.order_by(*table.primary_key)).mappings().all()
    return found


def multiply_runs(db, tables, count):
    """Lengthen the finished sweep by so many copies of one network's run, with its trace."""
    numbers = (
        f"WITH RECURSIVE numbers(n) AS (SELECT 100 UNION ALL SELECT n + 1 FROM numbers "
        f"WHERE n < {count + 99})"
    )
    with db.connect() as connection:
        for name, key, numbered in [("runs", "id", "ordinal"), ("traces", "run_id", None)]:
            columns = tables[name].c.keys()
            values = ", ".join("n" if one in (key, numbered) else one for one in columns)
            connection.exec_driver_sql(
                f"{numbers} INSERT INTO {name} ({', '.join(columns)}) "
                f"SELECT {values} FROM {name}, numbers WHERE {key} = 3"
            )
