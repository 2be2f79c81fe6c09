"""The optimum of a logistic problem, in float64 whatever the run's precision."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy import special

from optsweep_core.linalg.arrays import Array, block_rows, blocks
from optsweep_core.problems.base import Optimum
from optsweep_core.problems.line_search import LineSearch
from optsweep_core.problems.linear import LinearProblem
from optsweep_core.problems.oracle import Oracle

QUICK_STEPS, NEWTON_STEPS = 60, 200
# A solve ends when the gain that it still expects is below this share of the loss.
QUICK_GAIN, NEWTON_GAIN = 1e-24, 1e-15
# Where the loss only nears its infimum, Newton's step keeps moving some logit by about 1.
RUNAWAY = 0.1


def logistic_optimum(
    problem: LinearProblem, first_hessian: Callable[[Array], Array]
) -> Optimum | None:
    """None if no finite optimum exists. `first_hessian` solves with the Hessian at zero."""
    oracle = Oracle(problem)
    return _by_secants(problem, oracle, first_hessian) or _by_newton(problem, oracle)


def _by_secants(
    problem: LinearProblem, oracle: Oracle, solve: Callable[[Array], Array]
) -> Optimum | None:
    """Barzilai-Borwein steps in the first Hessian's metric, which settle most problems in a few
    dozen passes, where each of Newton's Hessians costs d of them."""
    weights, length = np.zeros(len(problem.start)), 1.0
    loss, gradient = oracle.evaluate(weights)
    direction = solve(gradient)
    for _ in range(QUICK_STEPS):
        gain = abs(gradient @ direction)
        if gain <= QUICK_GAIN * loss:
            return Optimum(weights, loss) if _is_attained(problem, weights, gain) else None
        weights = weights - length * direction
        last_gradient, last_direction = gradient, direction
        loss, gradient = oracle.evaluate(weights)
        direction, change = solve(gradient), last_gradient - gradient
        length *= (last_direction @ change) / ((last_direction - direction) @ change)
        if not (length > 0 and loss < 10):
            break
    return None


def _is_attained(problem: LinearProblem, weights: Array, gain: float) -> bool:
    """If some direction separated rows, the gain would be at least 4·(smallest misfit)²/n."""
    misfit = special.expit(-max(map(np.max, _margins(problem, weights))))
    if problem.penalty is not None and problem.y.min() < problem.y.max():
        return True
    return bool(misfit**2 > problem.n_samples * gain)


def _by_newton(problem: LinearProblem, oracle: Oracle) -> Optimum | None:
    weights = np.zeros(len(problem.start))
    loss, gradient = oracle.evaluate(weights)
    for _ in range(NEWTON_STEPS):
        if problem.penalty is None and min(map(np.min, _margins(problem, weights))) > 0:
            return None
        direction = oracle.hessian(weights).normal_solution(-gradient)
        if -(gradient @ direction) > NEWTON_GAIN * loss:
            found = LineSearch(oracle, weights, (loss, gradient), direction).backtrack(1.0)
            if found.loss < loss:
                weights = weights + found.step * direction
                loss = found.loss
                gradient = found.gradient
                continue
        if max(np.abs(part).max() for part in _margins(problem, direction)) > RUNAWAY:
            return None
        return Optimum(weights + direction, loss) if math.isfinite(loss) else None
    return None


def _margins(problem: LinearProblem, weights: Array) -> Iterator[Array]:
    for part in blocks(problem.n_samples, block_rows(len(weights))):
        yield (problem.x[part] @ weights) * (2 * problem.y[part] - 1)
