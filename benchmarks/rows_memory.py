"""The rows engine's peak memory against its data, and a worker's growth over 100,000 runs."""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import psutil

from benchmarks.report import figure
from benchmarks.training import execute, factors_of, worker

CASES = [
    {"n_samples": 500_000, "n_features": 100, "optimizer": "lbfgs"},
    {"n_samples": 500_000, "n_features": 100, "optimizer": "saga", "model": "logistic"},
    {"n_samples": 500_000, "n_features": 100, "optimizer": "adam", "model": "mlp"},
    {"n_samples": 10_000_000, "n_features": 4, "optimizer": "sgd", "batch_size": 32},
    {"n_samples": 100_000, "n_features": 1_000, "optimizer": "adam", "dtype": "float32"},
]
RUNS = 100_000


def peak_over_data(keys: dict) -> float:
    executor, factors = worker(), factors_of(engine="rows", steps=1, **keys)
    execute(executor, factors.model_copy(update={"n_samples": 100, "n_features": 2}))
    before = psutil.Process().memory_info().rss
    execute(executor, factors)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    item = 4 if factors.dtype == "float32" else 8
    return (peak - before) / (item * factors.n_samples * (factors.n_features + 1))


def growth() -> float:
    executor, first = worker(), factors_of(n_samples=1000, n_features=10, optimizer="sgd", steps=2)
    sizes = []
    for seeds in (range(1000), range(1000, RUNS)):
        for seed in seeds:
            execute(executor, first.model_copy(update={"seed": seed // 4, "lr": 1 / (seed + 999)}))
        sizes.append(psutil.Process().memory_info().rss)
    return (sizes[1] - sizes[0]) / 2**20


def main() -> None:
    # A fresh process each, since a peak is never forgotten.
    with ProcessPoolExecutor(2, get_context("spawn"), max_tasks_per_child=1) as pool:
        grown = pool.submit(growth)
        for keys, ratio in zip(CASES, pool.map(peak_over_data, CASES), strict=True):
            work = ", ".join(f"{name} {value}" for name, value in keys.items())
            figure(f"Peak memory over the data, {work}", ratio, "×", at_most=1.5)
        figure(f"A worker's growth over {RUNS:,} runs", grown.result(), "MB", at_most=10)


if __name__ == "__main__":
    main()
