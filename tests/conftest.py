import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.lab import Lab
from tests.support.programs import Postgres, Redis, postgres_folder
from tests.support.required import require


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets with known answers."""
    if not (folder := os.environ.get("OPTSWEEP_TEST_DATA")):
        pytest.skip("OPTSWEEP_TEST_DATA does not name a folder of public data sets")
    return Path(folder)


@pytest.fixture(scope="session")
def postgres():
    require(postgres_folder(), "PostgreSQL is not installed")
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    require(shutil.which("redis-server"), "Redis is not installed")
    with closing(Redis()) as server:
        yield server


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """One server on SQLite with two local workers and no tokens, for tests that do it no harm."""
    with Lab(tmp_path_factory.mktemp("lab")) as running:
        yield running
