"""What work on rows of some shape would cost on this worker, from a bounded sample."""

import functools
import math
import statistics
from collections.abc import Callable

import numpy as np

from optsweep_core.datasets.design import Rows
from optsweep_core.devices.base import Device
from optsweep_core.linalg.arrays import block_rows
from optsweep_core.models.least_squares import LeastSquares
from optsweep_core.planning.memory import DOUBLE, SAMPLE_BYTES
from optsweep_core.problems.linear import LinearProblem
from optsweep_core.problems.oracle import ProjectedSeconds

# Fresh rows take several passes to settle in the caches. Slow work is repeated less often.
REPEATS, MOST_SECONDS = 41, 0.02
HESSIAN_BLOCKS = 2


def project(device: Device, n_samples: int, width: int, *, hessian: bool) -> ProjectedSeconds:
    # Sizes within 5% share a sample, so a fine range of n needs few of them.
    rows = min(n_samples, SAMPLE_BYTES[device.kind] // (DOUBLE * (width + 1)))
    rows = max(1, int(2 ** (math.floor(16 * math.log2(max(rows, 1))) / 16)))
    gradient = _pass_seconds(device, rows, width) * n_samples / rows
    if not hessian or n_samples <= width:
        return ProjectedSeconds(gradient, 0.0)
    # The run factorizes one square block itself, and is timed doing so.
    rows = min(rows, block_rows(width, device.kind))
    factoring = _factoring_seconds(device, rows, width) * (n_samples - width) / rows
    return ProjectedSeconds(gradient, factoring)


@functools.lru_cache(maxsize=1024)
def _pass_seconds(device: Device, rows: int, width: int) -> float:
    sample = Rows(device.put(np.ones((rows, width))), device.put(np.ones(rows)))
    problem = LinearProblem(LeastSquares(), device, sample, np.zeros(width), None, rows)
    weights = device.put(problem.start)
    return _typical_seconds(device, lambda: problem.evaluate(weights))


@functools.lru_cache(maxsize=1024)
def _factoring_seconds(device: Device, rows: int, width: int) -> float:
    block = device.put(np.random.default_rng(0).random((rows, width)))

    def factorize() -> object:
        parts = (device.xp.asarray(block, copy=True) for _ in range(HESSIAN_BLOCKS))
        return device.triangle(parts, width + 1, width)

    return _typical_seconds(device, factorize) / HESSIAN_BLOCKS


def _typical_seconds(device: Device, work: Callable[[], object]) -> float:
    work()
    seconds: list[float] = []
    while len(seconds) < REPEATS and sum(seconds) < MOST_SECONDS:
        began = device.clock()
        work()
        seconds.append(device.clock() - began)
    return statistics.median(seconds)
