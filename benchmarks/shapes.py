"""Sweeps of awkward shapes over HTTP, at one size and at ten times that."""

from benchmarks.labs import embedded, finish
from benchmarks.report import timed
from optsweep_core.analysis.registry import KINDS

BASE = {
    "n_samples": 1_000,
    "n_features": 10,
    "condition_number": [10, 100],
    "optimizer": ["sgd", "adam", "lbfgs"],
    "lr": [1e-4, 1e-3],
}
ROWS = {"engine": "rows", "steps": 5}
# Each shape's keys, for a size of 1 or 10.
SHAPES = {
    "100,000 × 1 on rows; samples": lambda k: ROWS | {"n_samples": 100_000 * k, "n_features": 1},
    "100 × 1,000; features": lambda k: {"n_samples": 100, "n_features": 1_000 * k},
    "The same unrotated": lambda k: {"n_samples": 100, "n_features": 1_000 * k, "rotate": False},
    "20 × 2,000, logistic; samples": lambda k: (
        {"n_samples": 20 * k, "n_features": 2_000, "model": "logistic", "l2": 0.1}
    ),
    "1,000 steps; steps": lambda k: {"steps": 1_000 * k},
    "100 seeds; seeds": lambda k: {"seed": {"min": 1, "max": 100 * k}},
    "100 rates; rates": lambda k: (
        {"lr": {"min": 1e-5, "max": 1, "count": 100 * k, "scale": "log"}}
    ),
}


def seconds(lab, spec):
    """For the sweep, its export, and its slowest table and figure."""

    def get(path):
        return timed(lambda: lab.http.get(f"/v1/sweeps/{sweep}/{path}").raise_for_status())[0]

    running, sweep = timed(lambda: finish(lab, spec))
    tables = max((get(f"summaries/{name}"), name) for name in KINDS)
    figures = max((get(f"summaries/{name}.png"), name) for name in KINDS)
    return [(running, "sweep"), (get("runs.csv"), "export"), tables, figures]


def main():
    with embedded() as lab:
        lab.http.timeout = None
        seconds(lab, BASE | {"model": ["least_squares", "logistic"]})
        for shape, keys in SHAPES.items():
            print(f"{shape} × 1 and × 10:")
            usual, large = (seconds(lab, BASE | keys(size)) for size in (1, 10))
            for (before, _), (after, what) in zip(usual, large, strict=True):
                print(f"  {what:16}{before:8.3f} s{after:8.3f} s", flush=True)


if __name__ == "__main__":
    main()
