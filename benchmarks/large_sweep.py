"""A sweep of 100,000 real runs: its effect on others, and every call beside a tenth of it."""

import itertools
import statistics
import time
from contextlib import closing

import optuna
import psutil
import pytest

from benchmarks.labs import embedded, finish
from benchmarks.report import figure, speedup, timed
from optsweep_core.settings import Settings
from optsweep_core.storage import tokens
from optsweep_core.storage.database import Database
from tests.support.lab import SMALL
from tests.support.programs import until

GRID = {
    "n_samples": [100, 1000],
    "n_features": 10,
    "condition_number": {"min": 10, "max": 1e4, "count": 5, "scale": "log"},
    "optimizer": ["sgd", "momentum", "adam", "nesterov"],
    "lr": {"min": 1e-5, "max": 1, "count": 25, "scale": "log"},
    "reuse": False,
}
TWENTY = SMALL | {"seed": {"min": 1, "max": 20}}
BY = ["optimizer", "condition_number"]
# A filter that every run passes, and that makes each request new to the cache.
UNCACHED = (f"50,{steps}" for steps in itertools.count(1000))


def thousands(count):
    return GRID | {"seed": {"min": 1, "max": count}}


def seconds_for(lab, path, repeats=1, **params):
    return timed(lambda: lab.http.get(path, params=params).raise_for_status(), repeats)[0]


def resident(slots):
    return max(psutil.Process(slot["pid"]).memory_info().rss for slot in slots) / 2**20


def while_it_runs(lab, other_owner):
    """Returns the ids of a finished sweep of 10,000 runs and one of 100,000."""
    tenth, slots = finish(lab, thousands(10)), lab.slots()
    memory, idle = resident(slots), timed(lambda: finish(lab, TWENTY), 15)[0]
    hundred = lab.submit(SMALL | {"seed": {"min": 1, "max": 100}, "hardware": "absent"})
    figure(
        "Submit 10,000 runs",
        timed(lambda: lab.submit(thousands(10) | {"hardware": "absent"}))[0],
        "s",
    )
    began = time.perf_counter()
    seconds, large = timed(lambda: lab.submit(thousands(100), other_owner))
    figure("Submit 100,000 runs", seconds, "s")

    until(lambda: lab.get(f"/v1/sweeps/{large}")["counts"]["done"])
    behind = timed(lambda: finish(lab, TWENTY), 15)[0]
    figure("20 runs behind another owner's 100,000, over idle", behind / idle, "×", at_most=3)
    polls = [[seconds_for(lab, f"/v1/sweeps/{i}") for i in (large, hundred)] for _ in range(200)]
    many, few = map(statistics.median, zip(*polls, strict=True))
    figure("Polling 100,000 runs over polling 100", many / few, "×", at_most=2)
    assert lab.wait(large, 3000)["state"] == "done"
    figure("100,000 runs, submit to done", time.perf_counter() - began, "s")
    figure("A worker's growth over them", resident(slots) - memory, "MB")
    return tenth, large


def against_optuna(lab, sweep_id):
    """Optuna's trials are already in memory, which is its best case."""
    runs = lab.runs(sweep_id)
    choices = {
        name: sorted({run[name] for run in runs}) for name in [*BY, "lr", "n_samples", "seed"]
    }
    kinds = {k: optuna.distributions.CategoricalDistribution(v) for k, v in choices.items()}
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study()
    study.add_trials(
        optuna.trial.create_trial(
            params={name: run[name] for name in kinds},
            distributions=kinds,
            value=float(run["outcome"] == "diverged"),
        )
        for run in runs
    )
    del runs

    def grouped():
        return study.trials_dataframe().groupby([f"params_{name}" for name in BY])["value"].mean()

    peer, rates = timed(grouped)
    path = f"/v1/sweeps/{sweep_id}/summaries/divergence"
    # Trailing commas change nothing but the cache's key.
    spellings = (",".join(BY) + "," * commas for commas in itertools.count(1))
    ours, summary = timed(lambda: lab.get(path, by=next(spellings)), 5)
    filtered = timed(lambda: lab.get(path, by=",".join(BY), steps=next(UNCACHED)), 5)[0]
    found = {tuple(row[name] for name in BY): row["divergence_rate"] for row in summary["rows"]}
    assert found == pytest.approx(rates.to_dict())
    speedup("A summary of 100,000 runs, not cached", ours=ours, peer=peer, must=10)
    speedup("  with a filter that the peer does not apply", ours=filtered, peer=peer)


def every_call(lab, tenth, large):
    calls = [
        "",
        "/runs?limit=1000",
        "/runs?limit=100&sort=-final_loss",
        "/runs.csv",
        "/runs.parquet",
    ]
    names = [info["name"] for info in lab.get("/v1/summaries")]
    calls += [f"/summaries/{name}{ending}" for name in names for ending in ("", ".png")]
    print(f"{'seconds for':40}{'10,000':>10}{'100,000':>10}{'again':>10}")
    for call in calls:
        paths = [f"/v1/sweeps/{sweep_id}{call}" for sweep_id in (tenth, large, large)]
        seconds = [timed(lambda p=path: lab.http.get(p).raise_for_status())[0] for path in paths]
        print(f"{call or 'status':40}" + "".join(f"{s:10.3f}" for s in seconds), flush=True)


def idle_load(lab):
    family = [server := psutil.Process(lab.server.pid), *server.children()]
    before = sum(sum(process.cpu_times()[:2]) for process in family)
    time.sleep(20)
    used = sum(sum(process.cpu_times()[:2]) for process in family) - before
    figure("An idle server with its workers", 100 * used / 20, "% of a core", at_most=2)


def main():
    with embedded() as lab:
        with closing(Database(Settings(data_dir=lab.folder, database_url=None))) as db:
            own, other = ({"Authorization": f"Bearer {tokens.create(db, name)}"} for name in "ab")
        lab.http.headers.update(own)
        tenth, large = while_it_runs(lab, other)
        every_call(lab, tenth, large)
        against_optuna(lab, large)
        idle_load(lab)


if __name__ == "__main__":
    main()
