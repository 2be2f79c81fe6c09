"""The reduced engine's projected seconds against those that the rows engine measures."""

import math

from benchmarks.report import figure
from benchmarks.training import execute, factors_of, worker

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


def main() -> None:
    executor = worker()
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
