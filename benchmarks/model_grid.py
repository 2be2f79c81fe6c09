"""32 rates of a small plug-in model, against a plain torch loop for each, in two warm processes."""

import multiprocessing
from pathlib import Path

import numpy as np
import torch

from benchmarks.labs import finish, scratch
from benchmarks.plain_loop import function_in, plain_loop
from benchmarks.report import speedup, timed
from optsweep_core.planning.replay import problem_rows
from optsweep_core.planning.spec import parse_spec
from tests.support.lab import Lab

FILE = Path(__file__).with_name("small_model.py")
DATA = {"n_samples": 256, "n_features": 10, "condition_number": 10, "dtype": "float32"}
RATES = {"min": 1e-4, "max": 0.01, "count": 32, "scale": "log"}
CASES = {"full batch": {"steps": 300}, "batches of 32": {"steps": 30, "batch_size": 32}}


def final_loss(rate, keys):
    torch.set_num_threads(1)
    rows = problem_rows(next(parse_spec(DATA | {"optimizer": "sgd"}).grid.runs()))
    return plain_loop(
        function_in(FILE, "small_model"),
        lambda parameters: torch.optim.Adam(parameters, rate),
        **keys,
        dtype=torch.float32,
        rows={"train": (torch.from_numpy(rows["X"]), torch.from_numpy(rows["y"]))},
        modeless=True,
    )["loss"][-1]


def compare(lab, pool, name, keys):
    spec = DATA | keys | {"model": "small_model", "optimizer": "adam", "lr": RATES}
    runs = lab.runs(finish(lab, spec))
    ours, _ = timed(lambda: finish(lab, spec), 3)
    peer, losses = timed(lambda: pool.starmap(final_loss, [(run["lr"], keys) for run in runs]), 3)
    np.testing.assert_allclose([run["final_loss"] for run in runs], losses, 1e-2)
    speedup(f"32 rates of a small plug-in model, {name}", ours=ours, peer=peer, must=2)


def main():
    context = multiprocessing.get_context("spawn")
    with scratch() as folder, Lab(folder, plugins=[FILE]) as lab, context.Pool(2) as pool:
        for name, keys in CASES.items():
            compare(lab, pool, name, keys)


if __name__ == "__main__":
    main()
