"""The slope and the loss of one row, from its score, for the losses that have compiled paths."""

import math

import numpy as np

from optsweep_core.kernels.compiler import formula

# Adding this rounds a double to a whole number, and leaves that number in its low bits.
ROUNDER = 1.5 * 2**52
LOG_2_HIGH, LOG_2_LOW = 0.693145751953125, 1.4286068203094173e-06
TAYLOR = tuple(1 / math.factorial(k) for k in range(13, 1, -1))
SMALL_ODDS = 1e-4


@formula
def split_exp(x: float) -> tuple[float, float]:
    """For x ≤ 0: a power of two and a small s, where exp(x) is that power times 1 + s.

    Unlike libm's exp, this runs in vector lanes.
    """
    x = -708.0 if x < -708.0 else x
    rounded = x * (1 / math.log(2)) + ROUNDER
    power = rounded - ROUNDER
    rest = x - power * LOG_2_HIGH - power * LOG_2_LOW
    # Taylor's series to the 13th power, in three chains that do not wait for each other.
    cube, first, second, third = rest * rest * rest, 0.0, 0.0, 0.0
    for k in range(0, 12, 3):
        third = third * cube + TAYLOR[k]
        second = second * cube + TAYLOR[k + 1]
        first = first * cube + TAYLOR[k + 2]
    series = rest + rest * rest * (first + rest * (second + rest * third))
    bits = (np.float64(rounded).view(np.int64) + 1023) << 52
    return np.int64(bits).view(np.float64), series


@formula
def _logistic_slope(sign: float, margin: float, odds: float) -> float:
    """`sign` is ±1 by the row's class, `margin` its signed score, and `odds` exp(−|margin|)."""
    return -sign * (odds if margin > 0 else 1.0) / (1 + odds)


@formula
def logistic_terms(score: float, target: float) -> tuple[float, float, float]:
    """A row's slope, and its loss as a + log(b), so that one logarithm serves many rows."""
    sign = 2 * target - 1
    margin = sign * score
    power, series = split_exp(-abs(margin))
    odds = power * (1 + series)
    hinge = 0.0 if margin > 0 else -margin
    small = odds < SMALL_ODDS
    tail = odds * (1 - odds * (1 / 2 - odds * (1 / 3 - odds / 4)))
    slope = _logistic_slope(sign, margin, odds)
    return slope, hinge + (tail if small else 0.0), 1.0 if small else 1 + odds


@formula
def lone_slope(score: float, target: float, logistic: bool) -> float:
    """For one row at a time, where libm's exp is the quicker."""
    if not logistic:
        return 2 * (score - target)
    sign = 2 * target - 1
    return _logistic_slope(sign, sign * score, math.exp(-abs(score)))
