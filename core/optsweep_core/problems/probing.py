"""Estimates the curvature of a loss of which only the gradient is known."""

from collections.abc import Callable

import numpy as np

from optsweep_core.linalg.arrays import Array

ITERATIONS = 12
# The loss usually sharpens as it is trained.
MARGIN = 2.0


def probed_smoothness(gradient_at: Callable[[Array], Array], point: Array) -> float:
    """Above the largest curvature at the point, by the power method on differences of gradients."""
    here = gradient_at(point)
    step = float(np.finfo(point.dtype).eps) ** (1 / 3) * max(float(np.linalg.norm(point)), 1.0)
    image = np.random.default_rng(0).standard_normal(len(point)).astype(point.dtype)
    for _ in range(ITERATIONS):
        if not (length := float(np.linalg.norm(image))) > 0:
            break
        image = (gradient_at(point + image * (step / length)) - here) / step
    return MARGIN * float(np.linalg.norm(image))
