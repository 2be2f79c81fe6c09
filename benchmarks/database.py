"""What a run costs PostgreSQL, with 1 to 32 workers whose runs only sleep.

Workers use the product's own claim, reuse look-up and finish. The cost is the CPU time of the
database's processes, so it does not depend on how many cores are left for the workers.
"""

import multiprocessing
import os
import time
from contextlib import closing

import psutil

from benchmarks.report import figure
from optsweep_core.domain.runs.scheduling import Offer
from optsweep_core.settings import Settings
from optsweep_core.storage import attempts, sweeps
from optsweep_core.storage.database import Database
from optsweep_core.version import code_version
from optsweep_migrations import schema
from optsweep_worker.slots.picker import Picker
from tests.support.programs import Postgres
from tests.support.stored import accept, record

RUN_SECONDS = 0.1
RUNS_EACH = 50


def sleeper(settings, barrier):
    db = Database(settings, pre_ping=False)
    picker = Picker(db, settings, str(os.getpid()), Offer("cpu", "", 2**30, code_version(), ()))
    done = record(final_loss=1.0)
    picker.claim()
    barrier.wait()
    barrier.wait()
    while claim := picker.claim():
        key = os.urandom(16)
        attempts.find_record(db, key, None)
        time.sleep(RUN_SECONDS)
        attempts.finish(db, [attempts.Ending(claim, done, key)])
    barrier.wait()
    barrier.wait()


def cpu_seconds(postgres):
    parent = psutil.Process(postgres.process.pid)
    return sum(sum(process.cpu_times()[:4]) for process in [parent, *parent.children()])


def measure(postgres, workers):
    settings = Settings(database_url=postgres.new_database())
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(workers + 1, timeout=300)
    with closing(Database(settings)) as db:
        schema.upgrade(db)
        db.close()
        for _ in range(workers):
            context.Process(target=sleeper, args=(settings, barrier)).start()
        barrier.wait()
        total = workers * RUNS_EACH
        sweep_id = accept(db, seed={"min": 1, "max": total})
        before, began = cpu_seconds(postgres), time.perf_counter()
        barrier.wait()
        barrier.wait()
        cost, seconds = cpu_seconds(postgres) - before, time.perf_counter() - began
        barrier.wait()
        assert sweeps.get(db, sweep_id).counts.done == total
    for process in context.active_children():
        process.join()
    figure(f"{workers} workers: database CPU a run", 1000 * cost / total, "ms")
    figure("  time that the workers spent in runs", 100 * RUNS_EACH * RUN_SECONDS / seconds, "%")


def main():
    with closing(Postgres()) as postgres:
        for workers in (1, 2, 4, 8, 16, 32):
            measure(postgres, workers)


if __name__ == "__main__":
    main()
