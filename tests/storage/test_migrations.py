from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect

from optsweep_core.domain.errors import Conflict
from optsweep_core.storage.database import Database
from optsweep_core.storage.tables import metadata
from optsweep_migrations import schema


def index_conditions(db):
    """Alembic's comparison overlooks the conditions of partial indexes."""
    found = inspect(db.engine).get_multi_indexes().values()
    return {
        index["name"]: [str(value) for value in index.get("dialect_options", {}).values()]
        for indexes in found
        for index in indexes
    }


def test_the_migrations_equal_the_models(db):
    with db.connect() as connection:
        context = MigrationContext.configure(connection, opts={"compare_server_default": True})
        assert compare_metadata(context, metadata) == []
    migrated = index_conditions(db)
    metadata.drop_all(db.engine)
    metadata.create_all(db.engine)
    assert index_conditions(db) == migrated


def test_file_names_give_the_revisions_in_order():
    history = ScriptDirectory(str(schema.FOLDER)).walk_revisions()
    assert [step.revision for step in history][::-1] == schema.known_revisions()


def test_servers_that_start_together_migrate_once(settings):
    def start(_):
        with closing(Database(settings)) as db:
            schema.upgrade(db)
            return schema.is_current(db)

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(start, range(4)))


def test_a_schema_from_a_later_release_is_refused(db):
    with db.connect() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Conflict, match="9999"):
        schema.upgrade(db)
