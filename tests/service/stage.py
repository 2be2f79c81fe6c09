"""A lab whose runs follow scripts, so that a fault meets a run at a chosen moment."""

import fcntl
import itertools
import os
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.lab import SMALL, Lab
from tests.support.programs import until

LEASE = 3


def python_path(folder):
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


class Stage(Lab):
    def __init__(self, folder, workers=2, **settings):
        self.scripts = folder / "scripts"
        self.scripts.mkdir(parents=True)
        hooks = Path(__file__).parent / "scripted"
        env = {"SCRIPTS": str(self.scripts), "PYTHONPATH": python_path(hooks)}
        super().__init__(folder, workers, env=env, **{"lease_seconds": LEASE} | settings)
        self._seeds, self._gates = itertools.count(1000), {}

    def play(self, *scripts, **keys):
        """Submit a run for each script of scripted/sitecustomize.py. None is a plain run."""
        seeds = [next(self._seeds) for _ in scripts]
        for seed, script in zip(seeds, scripts, strict=True):
            if script:
                (path := self.scripts / str(seed)).write_text(script)
                self._gates[seed] = gate = path.open()
                fcntl.flock(gate, fcntl.LOCK_EX)
        return self.submit(SMALL | keys | {"seed": seeds})

    def actors(self, count=1):
        """Wait until scripts have begun so many times, and return the slots' processes."""

        def begun():
            marks = [mark for seed in self._gates for mark in self.scripts.glob(f"{seed}.*")]
            return len(marks) >= count and marks

        marks = until(begun, what="the scripted runs")
        pids = [int(mark.suffix[1:]) for mark in marks]
        return [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]

    def release(self):
        """Let every scripted run go on to its end."""
        while self._gates:
            self._gates.popitem()[1].close()

    def ledger(self, sweep_id):
        """Each run's state, attempts and strikes. The sweep's counters must agree with it."""
        rows = self.sql(
            "SELECT state, attempt, strikes, (SELECT count(*) FROM traces WHERE run_id = runs.id)"
            f" FROM runs WHERE sweep_id = {sweep_id} ORDER BY ordinal"
        )
        assert all(results == (state == "done") for state, *_, results in rows)
        counts = self.get(f"/v1/sweeps/{sweep_id}")["counts"]
        for state in ("done", "failed", "cancelled"):
            assert counts[state] == sum(row[0] == state for row in rows)
        return [row[:3] for row in rows]

    def ending(self, sweep_id):
        self.release()
        self.wait(sweep_id)
        return self.ledger(sweep_id)

    def logged(self, event, **fields):
        wanted = {"event": event, **fields}.items()
        return [line for line in self.events() if wanted <= line.items()]

    def parents(self):
        """The commands whose children are the slots."""
        if not self.celery:
            return [self.server]
        return [worker for worker in self.celery_workers if worker.poll() is None]

    def restore(self):
        """Start again whatever a test has ended, and wait until every slot is there and idle."""
        self.release()
        if self.server.poll() is not None:
            self.start_server()
        for _ in range(self._workers - len(self.parents())) if self.celery else ():
            self.start_worker()

        def ready():
            slots = [slot for slot in self.slots() if psutil.pid_exists(slot["pid"])]
            return sum(slot["run_id"] is None for slot in slots) == self._workers

        until(ready, what="the slots")
