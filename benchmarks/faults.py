"""5,600 real runs, half of them in cohorts, through 40 faults, on PostgreSQL and Celery.

The runs go in as 40 sweeps, each of which meets one fault while it is under way. So however
fast the machine is, no fault finds the server idle. An undisturbed sweep gives the results.

`python -m benchmarks.faults long` is the long mode, which is in `long_faults.py`.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import psutil

from benchmarks.report import figure, timed
from optsweep_core.domain.runs.records import Result
from optsweep_core.planning.spec import parse_spec
from optsweep_core.storage.encoding import decode_trace
from tests.support.lab import Lab, kill_tree
from tests.support.programs import Postgres, Redis, until

LEASE = 2
ROUNDS = 5
SEEDS_A_SWEEP = 5
SPEC = {
    "n_samples": 4000,
    "n_features": 20,
    "condition_number": 100,
    "model": "logistic",
    "optimizer": ["sgd", "adam"],
    "lr": {"min": 1e-4, "max": 1e-2, "count": 7, "scale": "log"},
    "steps": 200,
    "engine": ["rows", "auto"],
    "reuse": False,
}
RUNS_A_SWEEP = parse_spec(SPEC).grid.total * SEEDS_A_SWEEP
COMPARED = [name for name in Result.model_fields if not name.startswith("seconds")]


class Faults:
    """Each method is one fault. It takes the process of a slot that is at work."""

    def __init__(self, lab, postgres, redis):
        self._lab, self._postgres, self._redis = lab, postgres, redis

    def kill_child(self, slot):
        slot.kill()

    def kill_worker(self, slot):
        kill_tree(self._worker_of(slot))
        self._lab.start_worker()

    def stop_worker(self, slot):
        self._worker_of(slot).terminate()
        self._lab.start_worker()

    def freeze_worker(self, slot):
        both = [slot, slot.parent()]
        for process in both:
            process.suspend()
        time.sleep(1.5 * LEASE)
        for process in both:
            process.resume()

    def kill_api(self, _):
        kill_tree(self._lab.server)
        self._lab.start_server()

    def restart_redis(self, _):
        self._redis.crash()
        self._redis.start()

    def flush_redis(self, _):
        self._redis.flush()

    def restart_postgresql(self, _):
        self._postgres.crash()
        self._postgres.start()

    def _worker_of(self, slot):
        return next(worker for worker in self._lab.celery_workers if worker.pid == slot.ppid())


KINDS = [name for name in vars(Faults) if not name.startswith("_")]
SWEEPS = ROUNDS * len(KINDS)


@contextmanager
def service():
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Postgres()) as postgres,
        closing(Redis()) as redis,
    ):
        urls = {"database_url": postgres.new_database(), "broker_url": redis.url}
        with Lab(Path(folder), lease_seconds=LEASE, **urls) as lab:
            yield lab, Faults(lab, postgres, redis)


def submit(lab, first, sweeps=1):
    seeds = {"min": first * SEEDS_A_SWEEP, "max": (first + sweeps) * SEEDS_A_SWEEP - 1}
    return lab.submit(SPEC | {"seed": seeds})


def disturb(lab, faults):
    """The ids of the sweeps, once each has met its fault and ended."""
    draw, sweeps = random.Random(0), []
    for kind in draw.sample(KINDS * ROUNDS, SWEEPS):
        sweeps.append(sweep := submit(lab, len(sweeps)))
        busy = until(lambda s=sweep: [slot for slot in lab.slots() if slot["sweep_id"] == s])
        assert not lab.get(f"/v1/sweeps/{sweep}")["finished_at"], "the fault came too late"
        getattr(faults, kind)(psutil.Process(draw.choice(busy)["pid"]))
        lab.wait(sweep)
    return sweeps


def results(lab, sweeps):
    """Each done run's result and trace, by its factors. A doubled run would be listed twice."""
    listed = ", ".join(map(str, sweeps))
    rows = lab.sql(
        f"SELECT engine, seed, optimizer, lr, {', '.join(COMPARED)}, column_names, points FROM runs"
        f" JOIN traces ON run_id = id WHERE state = 'done' AND sweep_id IN ({listed})"
    )

    def whole(fields, names, points):
        """Its words, and its numbers."""
        trace = decode_trace(names, points)
        columns = [trace[name] for name in trace.dtype.names if name != "seconds"]
        numbers = [value for value in fields if isinstance(value, float)]
        return [value for value in fields if not isinstance(value, float)], np.concatenate(
            [numbers, *columns]
        )

    return [(row[:4], whole(row[4:-2], *row[-2:])) for row in rows]


def agree(engine, one, other):
    """A run that is always alone must agree to the bit, and any other to rounding."""
    slack = 0 if engine == "rows" else 1e-9
    return one[0] == other[0] and np.allclose(one[1], other[1], slack, slack, equal_nan=True)


def main():
    with service() as (lab, faults):
        calm_seconds, calm = timed(lambda: lab.wait(submit(lab, 0, SWEEPS), 900)["id"])
        seconds, sweeps = timed(lambda: disturb(lab, faults))
        expected, found = dict(results(lab, [calm])), results(lab, sweeps)
        counted = sum(lab.get(f"/v1/sweeps/{sweep}")["counts"]["done"] for sweep in sweeps)
        ((again,),) = lab.sql(f"SELECT count(*) FROM runs WHERE sweep_id > {calm} AND attempt > 1")

    assert len(expected) == SWEEPS * RUNS_A_SWEEP
    stored = Counter(factors for factors, _ in found)
    wrong = {
        "Runs lost": len(expected.keys() - stored.keys()),
        "Runs stored or counted twice": max(len(found), counted) - len(stored),
        "Results unlike the undisturbed ones": sum(
            not agree(key[0], expected[key], got) for key, got in found
        ),
    }
    figure(f"Faults of {len(KINDS)} kinds, each in the middle of a sweep", len(sweeps))
    figure("Runs", len(expected))
    figure("Runs begun more than once", again)
    for what, count in wrong.items():
        figure(what, count, at_most=0)
    figure("Undisturbed", calm_seconds, "s")
    figure("With faults", seconds, "s")
    assert not any(wrong.values())


if __name__ == "__main__":
    if sys.argv[1:2] == ["long"]:
        from benchmarks.long_faults import run

        run(*map(int, sys.argv[2:]))
    else:
        main()
