"""The optimum of a linear model whose Hessian is too large to factorize, by Newton-CG.

It gives an optimum only once it has shown it to be one, since a wrong one would skew every gap.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

from optsweep_core.interrupts import stop_if_asked
from optsweep_core.linalg.arrays import Array
from optsweep_core.problems.base import Optimum
from optsweep_core.problems.line_search import LineSearch
from optsweep_core.problems.linear import LinearProblem
from optsweep_core.problems.logistic_optimum import RUNAWAY
from optsweep_core.problems.oracle import Oracle

NEWTON_STEPS, MOST_PRODUCTS = 100, 10_000
# A solve ends when the gain that it still expects is below this share of the first loss.
LAST_GAIN = 1e-14
# A tiny share of its diagonal is added to the Hessian, so that rounding cannot make it indefinite.
DAMPING = 1e-12
DIAGONAL_SHARE = 0.01


def iterative_optimum(problem: LinearProblem) -> Optimum | None:
    """None if there is none, or if it was not found within the budget."""
    if problem.is_log_loss and _plainly_has_no_minimum(problem):
        return None
    oracle, weights, products_left = Oracle(problem), np.zeros(len(problem.start)), MOST_PRODUCTS
    loss, gradient = oracle.evaluate(weights)
    least_gain, accuracy = LAST_GAIN * loss, 0.3
    for _ in range(NEWTON_STEPS):
        direction, products = _newton_direction(problem, weights, gradient, accuracy, products_left)
        if (products_left := products_left - products) <= 0:
            return None
        gain = -float(gradient @ direction)
        if gain > least_gain:
            found = LineSearch(oracle, weights, (loss, gradient), direction).backtrack(1.0)
            if found.loss < loss:
                weights += found.step * direction
                loss, gradient = found.loss, found.gradient
                accuracy = min(0.3, max((gain / least_gain * LAST_GAIN) ** 0.25, 1e-3))
                continue
        if accuracy > 1e-3:
            accuracy = 1e-3  # A rough solve can miss a flat direction with much left to gain.
            continue
        if gain > 1e3 * least_gain or (problem.is_log_loss and _runs_away(problem, direction)):
            return None
        # Along directions that change no score, nothing has chosen the weights of least norm.
        is_unique = problem.penalty is not None and problem.outputs == 1
        return Optimum(weights if is_unique else None, float(loss))
    return None


def _newton_direction(
    problem: LinearProblem, weights: Array, gradient: Array, accuracy: float, most: int
) -> tuple[Array, int]:
    """The direction, and how many products with the Hessian it took."""
    times = problem.rows_hessian(problem.x, problem.y, weights, 1 / problem.n_samples)
    diagonal = problem.hessian_diagonal(weights)
    ridge = DAMPING * diagonal + (0.0 if problem.penalty is None else problem.penalty)
    # Scaling by the diagonal takes out the features' units. But on wide data most eigenvalues
    # equal the penalty, which suits CG and which full scaling would spoil.
    diagonal = DIAGONAL_SHARE * diagonal + ridge
    scale, products = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1)), 0

    def scaled_times(vector: Array) -> Array:
        nonlocal products
        stop_if_asked()
        products += 1
        vector = vector * scale
        image: Array = times(vector)
        vector *= ridge
        image += vector
        image *= scale
        return image

    hessian = LinearOperator((len(weights),) * 2, scaled_times, dtype=np.float64)
    return cg(hessian, -gradient * scale, rtol=accuracy, maxiter=most)[0] * scale, products


def _runs_away(problem: LinearProblem, direction: Array) -> bool:
    moves = problem.x @ direction.reshape(-1, problem.outputs)
    return bool((np.ptp(moves, axis=1) if problem.outputs > 1 else abs(moves)).max() > RUNAWAY)


def _plainly_has_no_minimum(problem: LinearProblem) -> bool:
    """Whether some unpenalized column has one sign, and is zero throughout some class.

    Lowering that class's score along it then always helps. Most text data is so without `l2`.
    """
    n, width = problem.x.shape
    classes = max(problem.outputs, 2)
    members = csr_array((np.ones(n), (problem.y.astype(int), np.arange(n))), shape=(classes, n))
    present = np.asarray(((members @ abs(problem.x)) > 0).sum(0))
    one_signed = ((problem.x > 0).sum(0) == 0) | ((problem.x < 0).sum(0) == 0)
    free = (
        np.ones(width, bool)
        if problem.penalty is None
        else problem.penalty[:: problem.outputs] == 0
    )
    return bool((free & one_signed & (present > 0) & (present < classes)).any())
