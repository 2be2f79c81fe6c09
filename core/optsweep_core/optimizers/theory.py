"""The constants of a problem from which step sizes follow, and the step of gradient descent."""

import math
from typing import NamedTuple


class Constants(NamedTuple):
    smoothness: float
    """L, the Hessian's largest eigenvalue."""
    strong_convexity: float
    """μ, its smallest eigenvalue that is not zero."""
    row_smoothness: float | None = None
    """L_max, the largest L of a single row's loss. It is known for runs with batches."""
    quadratic: bool = True
    """Whether the run sees an exact quadratic, which takes a full batch."""
    batch: tuple[int, int] | None = None
    """The rows in a batch, and the rows in all."""

    @property
    def give_a_rate(self) -> bool:
        """False for a flat loss, and for one whose curvature overflows."""
        return 0 < self.smoothness < math.inf


def descent_rate(constants: Constants, momentum: float = 0.0) -> float:
    """1/L on the full gradient, and on batches the step that their expected smoothness allows."""
    if not constants.give_a_rate:
        return 1.0
    if constants.batch is None:
        return 1 / constants.smoothness
    size, n = constants.batch
    # A batch's expected smoothness runs from L_max at one row to L at all of them.
    share = (n - size) / (size * (n - 1))
    of_one_row = constants.row_smoothness or constants.smoothness
    expected = share * of_one_row + (1 - share) * constants.smoothness
    # Momentum carries each batch's noise 1/(1 − β) times as far.
    return (1 - momentum) / (2 * expected)
