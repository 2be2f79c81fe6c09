"""Throwaway servers for benchmarks, in both of the ways to run."""

import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tests.support.lab import Lab
from tests.support.programs import Postgres, Redis


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="optsweep-bench-") as folder:
        yield Path(folder)


@contextmanager
def embedded(workers=2):
    with scratch() as folder, Lab(folder, workers) as lab:
        yield lab


@contextmanager
def brokered(slots=2):
    """PostgreSQL, Redis and one Celery worker. Yields the lab and the database server."""
    with ExitStack() as stack:
        postgres, redis = (stack.enter_context(closing(start())) for start in (Postgres, Redis))
        urls = {"database_url": postgres.new_database(), "broker_url": redis.url}
        yield stack.enter_context(Lab(stack.enter_context(scratch()), slots, **urls)), postgres


def finish(lab, spec):
    """Run a spec to its end with reuse off, and return the sweep's id."""
    sweep = lab.wait(lab.submit(spec | {"reuse": False}), 3000)
    assert sweep["state"] == "done", sweep
    return sweep["id"]
