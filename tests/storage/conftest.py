from contextlib import closing

import pytest

from optsweep_core.settings import Settings
from optsweep_core.storage.database import Database
from optsweep_migrations import schema


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    on_postgres = request.param == "postgresql"
    url = request.getfixturevalue("postgres").new_database() if on_postgres else None
    return Settings(data_dir=tmp_path, database_url=url, broker_url=None)


@pytest.fixture
def db(settings):
    with closing(Database(settings)) as database:
        schema.upgrade(database)
        yield database
