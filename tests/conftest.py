import shutil
from contextlib import closing

import pytest

from tests.support.lab import Lab
from tests.support.programs import Postgres, Redis, postgres_folder
from tests.support.public_data import shared_data  # noqa: F401 - a fixture
from tests.support.required import require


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
