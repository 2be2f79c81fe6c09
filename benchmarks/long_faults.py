"""1,000 faults over single runs, cohorts, searches and resumed runs. It needs root, for its disks.

A sweep of each kind is always under way, and each that ends is compared with an undisturbed one.
Four faults in five meet PostgreSQL and Celery, and the rest SQLite and local workers.
"""

import random
import shutil
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress

import httpx2
import psutil
import psycopg

from benchmarks.faults import KINDS, LEASE, SPEC, Faults, agree, results
from benchmarks.labs import scratch
from benchmarks.report import figure
from tests.support.disks import fill, small_disk
from tests.support.lab import Lab
from tests.support.programs import Postgres, Redis, until

ALONE = SPEC | {"engine": "rows"}
SEARCH = {key: value for key, value in ALONE.items() if key != "lr"} | {"model": "least_squares"}
WORK = {
    "single runs": ALONE | {"seed": [0, 1, 2]},
    "cohorts": SPEC | {"engine": "auto", "seed": {"min": 0, "max": 5}},
    "searches": SEARCH | {"optimizer": ["sgd", "momentum"], "search": {"kind": "critical_lr"}},
    "long runs": ALONE
    | {"lr": 1e-4, "n_samples": 40_000, "batch_size": 8, "steps": 30, "optimizer": "adam"},
}
SETTINGS = {
    "lease_seconds": LEASE,
    "checkpoint_seconds": 0.3,
    "slice_seconds": 0.3,
    "max_attempts": 1000,  # Or a run that meets three kills would rightly fail.
}
LOCAL_KINDS = ["kill_child", "kill_api", "stop_api", "fill_disk"]


class MoreFaults(Faults):
    def __init__(self, lab, disk, postgres=None, redis=None):
        super().__init__(lab, postgres, redis)
        self._disk = disk

    def stop_api(self, _):
        self._lab.server.terminate()
        self._lab.server.wait()
        self._lab.start_server()

    def fill_disk(self, _):
        filler = fill(self._disk)
        time.sleep(1.5)
        filler.unlink()


@contextmanager
def on_postgresql():
    with ExitStack() as stack:
        folder = stack.enter_context(scratch())
        folder.chmod(0o755)
        disk = stack.enter_context(small_disk(folder / "disk", 256))
        postgres, redis = (stack.enter_context(closing(start())) for start in (Postgres, Redis))
        (disk / "tables").mkdir()
        shutil.chown(disk / "tables", "nobody")
        with psycopg.connect(postgres.url(), autocommit=True) as connection:
            connection.execute(f"CREATE TABLESPACE small LOCATION '{disk / 'tables'}'")
            connection.execute("CREATE DATABASE faults TABLESPACE small")
        urls = {"database_url": postgres.url("faults"), "broker_url": redis.url}
        lab = stack.enter_context(Lab(folder, **urls, **SETTINGS))
        yield lab, MoreFaults(lab, disk, postgres, redis), [*KINDS, "fill_disk"]


@contextmanager
def on_sqlite():
    with scratch() as folder, small_disk(folder / "disk", 256) as disk:
        url = f"sqlite:///{disk}/optsweep.db"
        with Lab(folder, database_url=url, **SETTINGS) as lab:
            yield lab, MoreFaults(lab, disk), LOCAL_KINDS


def patiently(call):
    """The API answers 503 while it finds its database again."""

    def attempt():
        with suppress(AssertionError, httpx2.TransportError):
            return [call()]

    return until(attempt, 300, "the API")[0]


def disturb(lab, faults, kinds, count, tally):
    calm = {name: dict(results(lab, [lab.run(spec)])) for name, spec in WORK.items()}
    going, draw = {}, random.Random(0)

    def check(name):
        sweep = patiently(lambda: lab.get(f"/v1/sweeps/{going[name]}"))
        if not sweep["finished_at"]:
            return
        expected, found = calm[name], results(lab, [going.pop(name)])
        stored = {factors for factors, _ in found}
        tally[f"Runs checked: {name}"] += len(expected)
        tally["Runs lost"] += len(expected.keys() - stored)
        tally["Runs stored or counted twice"] += max(len(found), sweep["counts"]["done"]) - len(
            stored
        )
        tally["Results unlike the undisturbed ones"] += sum(
            key not in expected or not agree(key[0], expected[key], got) for key, got in found
        )
        left = f"SELECT count(*) FROM snapshots WHERE sweep_id = {sweep['id']}"
        tally["Snapshots left behind"] += lab.sql(left)[0][0]
        lab.http.delete(f"/v1/sweeps/{sweep['id']}")

    def busy_slots():
        for name in list(going):
            check(name)
        for name in WORK.keys() - going.keys():
            going[name] = patiently(lambda spec=WORK[name]: lab.submit(spec))
        return [slot for slot in patiently(lab.slots) if slot["run_id"]]

    while count:
        time.sleep(draw.uniform(0, 1))
        slot, kind = draw.choice(until(busy_slots, 300)), draw.choice(kinds)
        with suppress(psutil.NoSuchProcess, StopIteration):  # An earlier fault has ended it.
            getattr(faults, kind)(psutil.Process(slot["pid"]))
            tally[f"Faults: {kind}"] += 1
            count -= 1
            if not count % 50:
                print(f"{count} faults to go in this part: {dict(tally)}", file=sys.stderr)
    for name, sweep in list(going.items()):
        patiently(lambda sweep=sweep: lab.wait(sweep))
        check(name)
    log = lab.log.read_text()
    for event in ("run resumed", "run gave way", "disk is full"):
        tally[f"Lines of the log with '{event}'"] += log.count(event)


def run(faults=1000):
    tally, began = Counter(), time.monotonic()
    for service, count in ((on_sqlite, faults // 5), (on_postgresql, faults - faults // 5)):
        with service() as parts:
            disturb(*parts, count, tally)
    wrong = ["Runs lost", "Runs stored or counted twice", "Results unlike the undisturbed ones"]
    for what, count in sorted(tally.items()):
        figure(what, count, at_most=0 if what in wrong else None)
    figure("In all", (time.monotonic() - began) / 60, "minutes")
    assert not any(tally[what] for what in wrong)
