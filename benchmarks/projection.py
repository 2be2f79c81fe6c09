"""The projected seconds of cohorts and of the reduced engine, against measured ones."""

import math
import statistics

from benchmarks.report import figure
from benchmarks.training import execute, factors_of, worker
from optsweep_core.domain.runs.records import RunInput

CASES = [
    (3_000_000, 3, "sgd", 50),
    (500_000, 10, "momentum", 50),
    (10_000, 100, "lbfgs", 50),
    (100_000, 100, "adam", 50),
    (100_000, 100, "newton", 5),
    (1_000, 1_000, "lbfgs", 50),
    (20_000, 1_000, "sgd", 50),
    (20_000, 1_000, "newton", 5),
    (300, 3_000, "nesterov", 1_000),
    (3_000, 30, "sgd", 10_000),
]
COHORTS = [
    {
        "model": "logistic",
        "n_samples": 50_000,
        "n_features": 100,
        "optimizer": "adam",
        "steps": 100,
    },
    {
        "model": "logistic",
        "n_samples": 300,
        "n_features": 5,
        "optimizer": "momentum",
        "steps": 5000,
    },
    {
        "model": "logistic",
        "n_samples": 16_000,
        "n_features": 50,
        "optimizer": "rmsprop",
        "batch_size": 32,
        "steps": 10,
    },
    {"n_samples": 300_000, "n_features": 10, "optimizer": "adamw", "batch_size": 8, "steps": 1},
    {"n_samples": 20_000, "n_features": 30, "optimizer": "sgd", "batch_size": 64, "steps": 30},
    {"model": "mlp", "n_samples": 500, "n_features": 10, "optimizer": "sgd", "steps": 2000},
    {
        "model": "mlp",
        "n_samples": 4096,
        "n_features": 20,
        "optimizer": "nadam",
        "batch_size": 32,
        "steps": 10,
    },
    {
        "model": "mlp_classifier",
        "n_classes": 5,
        "n_samples": 2000,
        "n_features": 20,
        "optimizer": "nesterov",
        "steps": 200,
    },
]


def of_cohorts(executor) -> None:
    for keys in COHORTS:
        runs = [RunInput(factors_of(lr=rate, **keys)) for rate in (1e-4, 2e-4)]
        (projected, _), _ = executor.execute_together(runs)
        seconds = statistics.median(execute(executor, runs[0].factors).seconds for _ in range(3))
        work = f"Error in a cohort, {', '.join(map(str, keys.values()))}, {seconds:.2f} s"
        figure(work, 100 * abs(projected.seconds / seconds - 1), "%", at_most=25)


def main() -> None:
    executor = worker()
    of_cohorts(executor)
    for n, d, name, steps in CASES:
        keys = {"n_samples": n, "n_features": d, "optimizer": name, "steps": steps}
        keys |= {"lr_scale": 0.001}
        projected = execute(executor, factors_of(**keys))
        measured = execute(executor, factors_of(engine="rows", **keys))
        assert math.isclose(projected.final_loss, measured.final_loss, rel_tol=1e-3)
        work = f"Error of projected seconds, {name}, {n:,} × {d:,}, {measured.seconds:.2f} s"
        figure(work, 100 * abs(projected.seconds / measured.seconds - 1), "%", at_most=35)


if __name__ == "__main__":
    main()
