"""The two-loop recursion of L-BFGS, compiled. Torch spends its time in a Python loop here."""

import math

import numpy as np

from optsweep_core.kernels.compiler import compiled
from optsweep_core.linalg.arrays import Array

# Torch keeps a pair only if its curvature is above this, whatever the problem's scale.
LEAST_CURVATURE = 1e-10


@compiled
def next_direction(
    history: Array,
    curvatures: Array,
    stored: int,
    scale: float,
    length: float,
    direction: Array,
    last_gradient: Array,
    gradient: Array,
) -> tuple[int, float, float, float]:
    """Store the last move, and turn `direction` into the next by the two-loop recursion.

    `history` is a ring of moves and gradient changes. This returns the pairs ever stored, the
    initial matrix's scale, and the direction's slope and norm.
    """
    number, (ring, _, size) = gradient.dtype.type, history.shape
    step, curvature, squares = number(length), number(0), number(0)
    for j in range(size):
        change = gradient[j] - last_gradient[j]
        curvature += change * (step * direction[j])
        squares += change * change
    if curvature > LEAST_CURVATURE:
        slot = stored % ring
        for j in range(size):
            history[slot, 0, j] = step * direction[j]
            history[slot, 1, j] = gradient[j] - last_gradient[j]
        curvatures[slot], scale = 1 / curvature, float(curvature / squares)
        stored += 1
    for j in range(size):
        last_gradient[j] = gradient[j]
        direction[j] = -gradient[j]

    # Each sweep adds one pair's term and takes the next pair's product, so the two overlap.
    count, slot = min(stored, ring), stored % ring
    shares = np.empty(ring, gradient.dtype)
    if count:
        pending, factor = (slot or ring) - 1, number(0)
        for _ in range(count):
            slot, product = (slot or ring) - 1, number(0)
            for j in range(size):
                entry = direction[j] - factor * history[pending, 1, j]
                direction[j] = entry
                product += entry * history[slot, 0, j]
            factor = shares[slot] = number(product * curvatures[slot])
            pending = slot
        for j in range(size):
            direction[j] = (direction[j] - factor * history[pending, 1, j]) * number(scale)
        factor = number(0)
        for _ in range(count):
            product = number(0)
            for j in range(size):
                entry = direction[j] + factor * history[pending, 0, j]
                direction[j] = entry
                product += entry * history[slot, 1, j]
            factor = number(shares[slot] - product * curvatures[slot])
            pending, slot = slot, 0 if slot + 1 == ring else slot + 1
        for j in range(size):
            direction[j] += factor * history[pending, 0, j]

    slope, reach = number(0), 0.0
    for j in range(size):
        slope += gradient[j] * direction[j]
        reach += np.float64(direction[j]) * direction[j]
    return stored, scale, float(slope), math.sqrt(reach)
