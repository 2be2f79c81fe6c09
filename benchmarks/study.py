"""The published study, against the same grid scripted by hand. The script takes many minutes."""

import itertools
import math
import subprocess
import time
from pathlib import Path

import httpx2
import psutil
import torch

from benchmarks.labs import brokered, embedded, finish, scratch
from benchmarks.report import figure, speedup, timed
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.presets import preset_text
from optsweep_core.domain.specs.documents import load_document
from optsweep_core.planning.replay import problem_rows
from optsweep_core.planning.spec import parse_spec
from tests.support.lab import COMMAND, environment

STOCK = {
    "sgd": (torch.optim.SGD, {}),
    "momentum": (torch.optim.SGD, {"momentum": 0.9}),
    "adam": (torch.optim.Adam, {}),
    "torch_lbfgs": (torch.optim.LBFGS, {}),
}


def preset(name):
    return load_document(preset_text(name).encode(), Limits())


def plain_run(x, y, run):
    weights = torch.zeros(x.shape[1], requires_grad=True)
    kind, options = STOCK[run.optimizer]
    optimizer = kind([weights], lr=run.lr, **options)

    def loss_with_gradient():
        weights.grad = None
        loss = torch.nn.functional.mse_loss(x @ weights, y)
        loss.backward()
        return loss.detach()

    for _ in range(run.steps):
        if not math.isfinite(optimizer.step(loss_with_gradient)):
            return math.inf
    return float(loss_with_gradient())


def plain_script():
    """Stock optimizers and autograd, in float32 on all cores. Returns seconds and verdicts.

    It trains on our rows, so that the verdicts can be compared, and is not charged for them.
    """
    grid = parse_spec(preset("paper-measured")).grid
    runs, seconds, diverged = grid.runs(), 0.0, []
    plain_run(torch.ones(2, 2), torch.ones(2), next(grid.runs()))
    while batch := list(itertools.islice(runs, len(grid.methods))):
        rows = problem_rows(batch[0])
        x, y = (torch.from_numpy(rows[name]).contiguous() for name in "Xy")
        began = time.perf_counter()
        diverged += [not plain_run(x, y, run) <= 1e6 for run in batch]
        seconds += time.perf_counter() - began
    return seconds, diverged


def verdicts(lab, sweep_id):
    return [run["final_loss"] is None or run["final_loss"] > 1e6 for run in lab.runs(sweep_id)]


def peak_megabytes(pid):
    with Path(f"/proc/{pid}/status").open() as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def study_on(lab, name="paper"):
    """On workers that have started, and have none of the study's problems yet."""
    lab.http.timeout = httpx2.Timeout(None)
    spec = preset(name)
    finish(lab, spec | {"n_samples": 50, "n_features": 3})
    seconds, sweep_id = timed(lambda: finish(lab, spec))
    return seconds, verdicts(lab, sweep_id)


def cold_start():
    with scratch() as folder:
        command = [*COMMAND, "run", "paper"]
        subprocess.run(
            command, cwd=folder, env=environment(folder), check=True, capture_output=True
        )


def cost_of_samples(lab):
    """Each round has seeds of its own, so no problem is at hand."""
    rounds, spec = itertools.count(100), preset("paper") | {"n_features": [10, 100]}

    def sweep(samples):
        return timed(lambda: finish(lab, spec | {"n_samples": samples, "seed": next(rounds)}), 5)[0]

    figure("A sweep at 1e9 samples over one at 1e3", sweep(1e9) / sweep(1e3), "×", at_most=2)


def main():
    results = {}
    with embedded() as lab:
        results["The study, submit to done", 300] = study_on(lab)
        peak = max(peak_megabytes(slot["pid"]) for slot in lab.slots())
        figure("The largest worker's peak memory", peak, "MB", at_most=700)
        cost_of_samples(lab)
    with brokered() as (lab, _):
        results["The study on PostgreSQL, Redis and Celery", 100] = study_on(lab)
    results["optsweep run paper from a cold start", 35] = timed(cold_start, 3)[0], None
    with embedded() as lab:
        results["The study on rows in float32", 2] = study_on(lab, "paper-measured")

    for (work, _), (seconds, _) in results.items():
        figure(work, seconds, "s")
    print(f"Now the plain script, on {psutil.cpu_count()} cores...", flush=True)
    peer, expected = plain_script()
    for (work, must), (seconds, found) in results.items():
        speedup(work, ours=seconds, peer=peer, must=must)
        if found:
            differing = sum(ours != theirs for ours, theirs in zip(found, expected, strict=True))
            figure("  runs of 324 with another verdict than the script's", differing, at_most=0)


if __name__ == "__main__":
    main()
