"""The kernels, against the quickest of the plain ways to write the same.

One that does not win has no place in `kernels/`. Only the passes over rows are written
on vector registers. The two-loop recursion and the epochs have the benchmarks `lbfgs` and `epochs`.
"""

import itertools
import math
import statistics
import timeit

import numba
import numpy as np
from scipy import special

from benchmarks.report import speedup
from benchmarks.training import worker
from optsweep_core.kernels.activations import activate, through_activation
from optsweep_core.kernels.passes import full_pass
from optsweep_core.kernels.stacked_pass import stacked_pass

SHAPES = [(1_000, 10), (100_000, 10), (20_000, 100), (10_000, 1_000)]
plainly_compiled = numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy")


@plainly_compiled
def loop_pass(x, y, weights, gradient, share, logistic):
    loss = 0.0
    for i in range(len(y)):
        score = weights.dtype.type(0)
        for j in range(len(weights)):
            score += x[i, j] * weights[j]
        if logistic:
            sign = 2 * y[i] - 1
            odds = math.exp(-abs(score))
            loss += max(-sign * score, 0) + math.log1p(odds)
            slope = -sign * (odds if sign * score > 0 else 1) / (1 + odds)
        else:
            loss += (score - y[i]) ** 2
            slope = 2 * (score - y[i])
        push = weights.dtype.type(slope * share)
        for j in range(len(weights)):
            gradient[j] += push * x[i, j]
    return loss * share


def numpy_pass(x, y, weights, gradient, share, logistic):
    scores = x @ weights
    if not logistic:
        scores -= y
        gradient += 2 * share * (scores @ x)
        return scores @ scores * share
    gradient += share * ((special.expit(scores) - y) @ x)
    return (np.maximum(scores, 0) - y * scores + np.log1p(np.exp(-abs(scores)))).sum() * share


def best_seconds(work):
    work()
    count, _ = timeit.Timer(work).autorange()
    return min(timeit.repeat(work, number=max(count // 4, 1), repeat=5)) / max(count // 4, 1)


def compare_passes(n, d, dtype, logistic):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(n, d)).astype(dtype), random.integers(2, size=n).astype(dtype)
    weights = (random.normal(size=d) / math.sqrt(d)).astype(dtype)
    losses, seconds = [], []
    for way in (full_pass, loop_pass, numpy_pass):

        def work(way=way):
            return way(x, y, weights, np.zeros(d, dtype), 1 / n, logistic)

        losses.append(work())
        seconds.append(best_seconds(work))
    np.testing.assert_allclose(losses, losses[0], 1e-4)
    loss, peer = "log loss" if logistic else "squares", np.argmin(seconds[1:])
    work = f"A pass, {loss}, {n:,} × {d:,}, {dtype}, against {('a numba loop', 'NumPy')[peer]}"
    speedup(work, ours=seconds[0], peer=seconds[1 + peer])
    return seconds[0], seconds[1 + peer]


def compare_stacked_passes(n, d, dtype, runs):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(n, d)).astype(dtype), random.normal(size=n).astype(dtype)
    weights = random.normal(size=(runs, d)).astype(dtype)

    def ours():
        stacked_pass(x, y, weights, gradients := np.zeros_like(weights), 1 / n, False)
        return gradients

    def numpys():
        gradients, losses = np.zeros_like(weights), np.zeros(runs)
        for first in range(0, n, 512):
            errors = weights @ x[first : first + 512].T - y[first : first + 512]
            losses += np.vecdot(errors, errors)
            gradients += errors @ x[first : first + 512]
        return gradients * (2 / n)

    np.testing.assert_allclose(ours(), numpys(), atol=1e-3)
    work = f"A pass for {runs} runs, {n:,} × {d:,}, {dtype}, against NumPy in blocks"
    speedup(work, ours=best_seconds(ours), peer=best_seconds(numpys))


def compare_activations(dtype, tanh):
    inputs = np.random.default_rng(0).normal(size=(512, 32)).astype(dtype)
    units, slopes, bias = inputs.copy(), inputs.copy(), np.ones(32, dtype)

    def ours():
        units[:] = slopes[:] = inputs
        activate(units, bias, tanh)
        through_activation(slopes, units, tanh)

    def numpys():
        units[:] = slopes[:] = inputs
        np.add(units, bias, out=units)
        np.tanh(units, out=units) if tanh else np.maximum(units, 0, out=units)
        np.multiply(slopes, 1 - units * units if tanh else units > 0, out=slopes)

    work = f"{'tanh' if tanh else 'ReLU'} forward and back, {dtype}, against NumPy"
    speedup(work, ours=best_seconds(ours), peer=best_seconds(numpys), must=1)


def main():
    worker()
    for logistic in (False, True):
        cases = itertools.product(SHAPES, ("float64", "float32"))
        times = [compare_passes(*shape, dtype, logistic) for shape, dtype in cases]
        ours, peer = map(statistics.geometric_mean, zip(*times, strict=True))
        speedup("  their geometric mean", ours=ours, peer=peer, must=1)
    for shape, dtype in itertools.product(SHAPES, ("float64", "float32")):
        compare_stacked_passes(*shape, dtype, 16)
    for dtype, tanh in itertools.product(("float64", "float32"), (True, False)):
        compare_activations(dtype, tanh)


if __name__ == "__main__":
    main()
