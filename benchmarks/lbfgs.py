"""1,000 iterations of L-BFGS against torch.optim.LBFGS, on the same closure.

The closure is a diagonal quadratic, so that the time is the optimizer's own.
"""

import math

import numpy as np
import torch

from benchmarks.report import speedup, timed
from benchmarks.training import factors_of, worker
from optsweep_core.optimizers.base import RunSettings
from optsweep_core.optimizers.lbfgs import LBFGS
from optsweep_core.problems.base import Evaluation, Objective
from optsweep_core.problems.oracle import Oracle
from optsweep_core.training.loop import train

# Fifty steps of twenty iterations, at a rate so small that neither side stops early.
STEPS, LR = 50, 0.001


class Bowl(Objective):
    def __init__(self, size: int) -> None:
        self.n_samples, self.start = 1, np.linspace(1, 5, size)
        self._curvatures = np.geomspace(1, 100, size)

    def evaluate(self, weights: np.ndarray) -> Evaluation:
        gradient = self._curvatures * weights
        return float(gradient.dot(weights)) / 2, gradient


def ours(problem: Bowl) -> tuple[float, int]:
    options = factors_of(n_samples=1, n_features=1, optimizer="lbfgs").optimizer_options
    optimizer = LBFGS(Oracle(problem), RunSettings(options, steps=STEPS))
    history = train(optimizer, optimizer.start(problem.start.copy(), LR), lambda _: LR, STEPS)
    return history.losses[-1], optimizer.oracle.evaluations


def torchs(problem: Bowl) -> tuple[float, int]:
    weights = problem.start.copy()
    parameter = torch.from_numpy(weights)
    optimizer = torch.optim.LBFGS([parameter], lr=LR)

    def closure() -> float:
        loss, gradient = problem.evaluate(weights)
        parameter.grad = torch.from_numpy(gradient)
        return loss

    for _ in range(STEPS):
        optimizer.step(closure)
    return closure(), optimizer.state[parameter]["func_evals"]


def compare(size: int) -> None:
    problem = Bowl(size)
    our_seconds, (our_loss, our_count) = timed(lambda: ours(problem), repeats=5)
    peer_seconds, (loss, count) = timed(lambda: torchs(problem), repeats=3)
    assert our_count == count == 1000
    assert math.isclose(our_loss, loss, rel_tol=1e-3), (our_loss, loss)
    speedup(f"L-BFGS, {size:,} features", ours=our_seconds, peer=peer_seconds, must=5)


def main() -> None:
    worker()
    for size in (10, 100, 1000):
        compare(size)


if __name__ == "__main__":
    main()
