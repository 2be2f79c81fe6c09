"""The time and the memory in which a million runs of release 0.1.0 migrate."""

import subprocess
import sys
from contextlib import closing, suppress

import psutil

from benchmarks.labs import scratch
from benchmarks.report import figure, timed
from optsweep_core.settings import Settings
from optsweep_core.storage.database import Database
from tests.support.programs import Postgres
from tests.support.released import MIGRATE, multiply_runs, write_released


def measure(name, settings, server=None):
    with closing(Database(settings)) as db:
        multiply_runs(db, write_released(db), 1_000_000)
    command, server_bytes = (
        [
            sys.executable,
            "-c",
            MIGRATE,
            settings.database_url or f"sqlite:///{settings.data_dir}/optsweep.db",
            "",
        ],
        [0],
    )

    def migrate():
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    return process.communicate(timeout=0.5)[0]
                for child in server.children() if server else ():
                    with suppress(psutil.NoSuchProcess):
                        memory = child.memory_info()
                        server_bytes.append(memory.rss - memory.shared)

    seconds, printed = timed(migrate)
    before, after = map(int, printed.split())
    figure(f"A million runs on {name}", seconds, "s")
    figure("  our process's growth", (after - before) / 1024, "MB", at_most=40)
    if server:
        figure("  the database's largest process", max(server_bytes) / 2**20, "MB")


def main():
    with scratch() as folder:
        measure("SQLite", Settings(data_dir=folder, database_url=None))
    with closing(Postgres()) as postgres:
        settings = Settings(database_url=postgres.new_database())
        measure("PostgreSQL", settings, psutil.Process(postgres.process.pid))


if __name__ == "__main__":
    main()
