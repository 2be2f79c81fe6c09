from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.service.stage import Stage
from tests.support.programs import Postgres, Redis

PASSWORD = "never-in-a-log"


class Backend(NamedTuple):
    postgres: Postgres | None = None
    redis: Redis | None = None

    def settings(self, queue):
        """A new database, and one of the broker's numbered ones."""
        if not self.postgres:
            return {}
        return {
            "database_url": self.postgres.new_database().replace("@", f":{PASSWORD}@"),
            "broker_url": f"{self.redis.url.removesuffix('0')}{queue}",
        }


@pytest.fixture(scope="package", params=["sqlite", "celery"])
def backend(request):
    """SQLite with local workers, or PostgreSQL with Redis and Celery."""
    if request.param == "sqlite":
        yield Backend()
        return
    request.getfixturevalue("redis")  # It skips if Redis is missing. Ours has a password.
    postgres = request.getfixturevalue("postgres")
    with closing(Redis(PASSWORD)) as redis:
        yield Backend(postgres, redis)


@pytest.fixture
def servers(backend):
    """For a test of PostgreSQL or Redis, which has no variant on SQLite."""
    return backend


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test's second backend is slow. The first is Celery on the shared stage, and else SQLite."""
    ours = [item for item in items if item.path.parent == Path(__file__).parent]
    for item in (item for item in ours if "backend" in item.fixturenames):
        backend = item.callspec.params["backend"]
        if "servers" in item.fixturenames:
            if backend == "sqlite":
                items.remove(item)
        elif backend == ("sqlite" if "stage" in item.fixturenames else "celery"):
            item.add_marker("slow")


@pytest.fixture
def settings(backend):
    """For a test that starts a lab of its own."""
    return backend.settings(queue=1)


@pytest.fixture(scope="package")
def shared_stage(backend, tmp_path_factory):
    settings = backend.settings(queue=0) | {"slot_memory_bytes": 2**29}
    with Stage(tmp_path_factory.mktemp("stage"), **settings) as running:
        yield running


@pytest.fixture
def stage(shared_stage):
    """Two idle slots. Whatever the test does to them, the log stays JSON with no password."""
    shared_stage.restore()
    yield shared_stage
    shared_stage.release()
    assert PASSWORD not in str(shared_stage.events())
