"""Built-in and users' models on CUDA, against a plain PyTorch loop on the same card."""

import torch

from benchmarks import own_models
from benchmarks.training import against_plain_loop, worker

CASES = [
    {"n_samples": 10_000, "n_features": 100},
    {"n_samples": 200_000, "n_features": 1_000},
    {"n_samples": 200_000, "n_features": 1_000, "model": "logistic"},
    {"n_samples": 100_000, "n_features": 100, "model": "mlp", "width": 256, "depth": 2},
]


def main() -> None:
    if not torch.cuda.is_available():
        print("GPU: not measured, since this machine has none")
        return
    executor = worker("cuda:0")
    print(f"GPU: {executor.hardware}")
    for case in CASES:
        keys = {"device": "cuda", "dtype": "float32", "optimizer": "adam", **case}
        against_plain_loop(executor, None, steps=100, **keys)
        against_plain_loop(executor, None, batch_size=500, steps=3, **keys)
    for case in own_models.CASES:
        own_models.compare_time(case, "cuda:0")


if __name__ == "__main__":
    main()
