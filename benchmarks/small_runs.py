"""2,000 small runs with their traces stored, against Optuna in two processes.

Optuna gets every advantage: data drawn beforehand, a bare NumPy loop for an objective, a
random sampler, and each trace stored in one write.
"""

import numpy as np
import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from benchmarks.labs import brokered, embedded, finish, scratch, side_by_side
from benchmarks.report import speedup, timed
from optsweep_core.planning.replay import problem_rows
from optsweep_core.planning.spec import parse_spec

SPEC = {
    "n_samples": 1000,
    "n_features": 10,
    "condition_number": 10,
    "optimizer": "sgd",
    "lr": {"min": 1e-4, "max": 0.05, "count": 100, "scale": "log"},
    "seed": {"min": 0, "max": 19},
}
PROCESSES = 2


def open_study(place):
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    storage = place if "://" in place else JournalStorage(JournalFileBackend(place))
    sampler = optuna.samplers.RandomSampler()
    return optuna.create_study(
        study_name="s", storage=storage, sampler=sampler, load_if_exists=True
    )


def optuna_process(place, barrier):
    runs = list(parse_spec(SPEC).grid.runs())
    data = {seed: problem_rows(run) for seed, run in {run.seed: run for run in runs}.items()}
    study = open_study(place)

    def objective(trial):
        run = runs[trial.number]
        lr = trial.suggest_float("lr", run.lr, run.lr)
        rows = data[trial.suggest_int("seed", run.seed, run.seed)]
        x, y, w, losses = rows["X"], rows["y"], np.zeros(run.n_features), []
        for _ in range(run.steps + 1):
            residual = x @ w - y
            losses.append(float(residual @ residual) / len(y))
            w -= 2 * lr / len(y) * (residual @ x)
        trial.set_user_attr("trace", losses)
        return losses[-1]

    barrier.wait()
    study.optimize(objective, n_trials=len(runs) // PROCESSES)
    barrier.wait()


def with_optuna(place):
    study = open_study(place)
    seconds = side_by_side(optuna_process, PROCESSES, place)
    return seconds, [trial.value for trial in study.get_trials(deepcopy=False)]


def compare(work, lab, place, must):
    finish(lab, SPEC | {"seed": 99})
    ours, sweep_id = timed(lambda: finish(lab, SPEC), 3)
    peer, losses = with_optuna(place)
    np.testing.assert_allclose([run["final_loss"] for run in lab.runs(sweep_id)], losses, 1e-9)
    speedup(work, ours=ours, peer=peer, must=must)


def main():
    with embedded(PROCESSES) as lab, scratch() as folder:
        compare("2,000 small runs, embedded", lab, str(folder / "journal"), 10)
    with brokered(PROCESSES) as (lab, postgres):
        url = postgres.new_database().replace("postgresql", "postgresql+psycopg")
        compare("2,000 small runs on PostgreSQL, Redis and Celery", lab, url, 20)


if __name__ == "__main__":
    main()
