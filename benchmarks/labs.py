"""Throwaway servers for benchmarks, in both of the ways to run."""

import multiprocessing
import os
import tempfile
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from benchmarks.report import timed
from optsweep_worker.slots.environment import ONE_THREAD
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


def side_by_side(work, count, *arguments):
    """The seconds between the two waits on a barrier, which `work` gets as its last argument."""
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(count + 1, timeout=900)
    os.environ.update(ONE_THREAD)
    for _ in range(count):
        context.Process(target=work, args=(*arguments, barrier)).start()
    barrier.wait()
    seconds, _ = timed(barrier.wait)
    for process in context.active_children():
        process.join()
    return seconds
