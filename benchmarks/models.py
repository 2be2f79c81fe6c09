"""Logistic regression and the MLP against a plain PyTorch loop, on one thread each."""

from benchmarks.training import against_plain_loop, worker

SHAPES = [(1_000, 10), (100_000, 10), (20_000, 100), (10_000, 1_000)]
NETWORKS = [
    {"n_samples": 1_000, "n_features": 10},
    {"n_samples": 20_000, "n_features": 100},
    {"n_samples": 20_000, "n_features": 100, "dtype": "float32"},
    {"n_samples": 4_000, "n_features": 100, "width": 256, "depth": 2, "activation": "relu"},
    {"n_samples": 4_000, "n_features": 100, "width": 256, "depth": 2, "dtype": "float32"},
]


def main() -> None:
    executor = worker()
    for n, d in SHAPES:
        keys = {"model": "logistic", "n_samples": n, "n_features": d}
        for dtype in ("float64", "float32"):
            against_plain_loop(executor, 2, optimizer="sgd", dtype=dtype, **keys)
        for name in ("sgd", "adam"):
            against_plain_loop(executor, 2, optimizer=name, batch_size=50, steps=1, **keys)
    for network in NETWORKS:
        keys = {"model": "mlp", "optimizer": "adam", **network}
        against_plain_loop(executor, 1, steps=5, **keys)
        against_plain_loop(executor, 1, batch_size=50, steps=1, **keys)


if __name__ == "__main__":
    main()
