"""Trials a second of a tuning search, against Optuna with the same sampler in two processes.

Optuna gets data drawn beforehand and a bare NumPy loop, and keeps its trials in a journal file.
"""

import warnings

import numpy as np
import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from benchmarks.labs import embedded, finish, scratch, side_by_side
from benchmarks.report import speedup, timed
from optsweep_core.planning.replay import problem_rows
from optsweep_core.planning.spec import parse_spec
from optsweep_core.search.tune import FIRST_TUNING_SEED

PROBLEM = {"n_samples": 1000, "n_features": 10, "condition_number": 10}
SPACE = {
    "name": "momentum",
    "lr": {"min": 1e-5, "max": 0.1, "scale": "log"},
    "momentum": {"min": 0.0, "max": 0.99},
}
SAMPLERS = {"sobol": (optuna.samplers.QMCSampler, 2), "tpe": (optuna.samplers.TPESampler, 1)}
PROCESSES, STEPS = 2, 50


def objective():
    (run,) = parse_spec(PROBLEM | {"optimizer": "sgd", "seed": FIRST_TUNING_SEED}).grid.runs()
    rows = problem_rows(run)
    x, y = rows["X"], rows["y"]

    def losses(lr, momentum):
        w, velocity, found = np.zeros(x.shape[1]), 0, []
        for _ in range(STEPS + 1):
            residual = x @ w - y
            found.append(float(residual @ residual) / len(y))
            velocity = momentum * velocity + 2 / len(y) * (residual @ x)
            w -= lr * velocity
        return found

    return losses


def optuna_process(place, sampler, trials, barrier):
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    losses, storage = objective(), JournalStorage(JournalFileBackend(place))

    def tried(trial):
        lr = trial.suggest_float("lr", 1e-5, 0.1, log=True)
        trace = losses(lr, trial.suggest_float("momentum", 0, 0.99))
        trial.set_user_attr("trace", trace)
        return trace[-1]

    # The first study loads the sampler's libraries, as our warm server has.
    optuna.create_study(sampler=SAMPLERS[sampler][0]()).optimize(tried, n_trials=12)
    study = optuna.create_study(
        study_name="s", storage=storage, sampler=SAMPLERS[sampler][0](), load_if_exists=True
    )
    barrier.wait()
    study.optimize(tried, n_trials=trials // PROCESSES)
    barrier.wait()


def with_optuna(sampler, trials):
    with scratch() as folder:
        return side_by_side(optuna_process, PROCESSES, str(folder / "journal"), sampler, trials)


def compare(lab, sampler, trials):
    search = {"kind": "tune", "trials": trials, "sampler": sampler}
    spec = PROBLEM | {"optimizer": SPACE, "steps": STEPS, "search": search}
    finish(lab, spec)
    ours, sweep_id = timed(lambda: finish(lab, spec), 3)
    run = lab.runs(sweep_id)[0]
    expected = objective()(run["lr"], run["optimizer_options"]["momentum"])[-1]
    np.testing.assert_allclose(run["final_loss"], expected, 1e-9)
    work = f"{trials:,} trials by {sampler}"
    speedup(work, ours=ours, peer=with_optuna(sampler, trials), must=SAMPLERS[sampler][1])


def main():
    with embedded(PROCESSES) as lab:
        for sampler in SAMPLERS:
            for trials in (100, 1000):
                compare(lab, sampler, trials)


if __name__ == "__main__":
    main()
