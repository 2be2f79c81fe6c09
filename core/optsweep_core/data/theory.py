"""Step sizes, momenta and stability limits, from a problem's curvature.

`smoothness` (L) and `strong_convexity` (μ) are the Hessian's largest eigenvalue and its smallest
that is not zero. `row_smoothness` (L_max) is the largest L of a single row's loss.
"""

import math
from collections.abc import Mapping
from typing import Any

from optsweep_core.domain.catalog import BUILT_IN

Options = Mapping[str, Any]

# The step of each variance-reduced method, as a multiple of 1/L_max.
ROW_STEPS = {"sag": 1.0, "saga": 1 / 3, "svrg": 0.1}
# Tuned heavy ball lies within 1/κ of its limit, so past this κ rounding would tip it over.
LARGEST_TUNED_CONDITION = 1e12
# More momentum than this is safe only where theory says so.
CAUTIOUS_BETA = 0.9


def beta(
    name: str,
    options: Options,
    smoothness: float,
    strong_convexity: float,
    *,
    quadratic: bool = True,
) -> float | None:
    """The constant momentum, if the method has one. `quadratic` implies a full batch."""
    if name == "momentum":
        return float(options["momentum"])
    if name not in ("heavy_ball", "nesterov") or options.get("schedule") == "convex":
        return None
    if options["beta"] is not None:
        return float(options["beta"])
    root = _root_of_ratio(smoothness, strong_convexity)
    rate = (1 - root) / (1 + root)
    tuned = rate**2 if name == "heavy_ball" else rate
    return tuned if quadratic else min(tuned, CAUTIOUS_BETA)


def auto_lr(
    name: str,
    options: Options,
    smoothness: float,
    strong_convexity: float,
    row_smoothness: float | None = None,
    *,
    quadratic: bool = True,
    batch: tuple[int, int] | None = None,
) -> float:
    """What `lr: auto` means for a built-in optimizer. `batch` is (rows in it, rows in all)."""
    default = BUILT_IN[name].default_lr
    if default is not None and name == "radam":
        # Its first steps are those of plain SGD, and share its limit.
        plain = auto_lr("sgd", {}, smoothness, strong_convexity, row_smoothness, batch=batch)
        return min(default, plain)
    if default is not None:
        return default
    if not 0 < smoothness < math.inf:
        return 1.0
    largest = row_smoothness or smoothness
    if name in ROW_STEPS:
        return ROW_STEPS[name] / largest
    if batch is not None:
        size, n = batch
        # A batch's expected smoothness runs from L_max at one row to L at all of them.
        share = (n - size) / (size * (n - 1))
        expected = share * largest + (1 - share) * smoothness
        # Momentum carries each batch's noise 1/(1 − β) times as far.
        kept = beta(name, options, smoothness, strong_convexity, quadratic=False) or 0.0
        return (1 - kept) / (2 * expected)
    if name == "heavy_ball" and options["beta"] is None and quadratic:
        return 4 / (smoothness * (1 + _root_of_ratio(smoothness, strong_convexity)) ** 2)
    return 1 / smoothness


def stability_limit(
    name: str, options: Options, smoothness: float, strong_convexity: float
) -> float | None:
    """The rate from which a full-batch run on a quadratic diverges, where theory has one."""
    if name == "newton":
        return None if options["line_search"] else 2.0
    kept = 0.0 if name == "sgd" else beta(name, options, smoothness, strong_convexity)
    if kept is None or smoothness == 0:
        return None
    limit = 2 * (1 + kept) / smoothness
    if name == "nesterov" or options.get("nesterov"):
        return limit / (1 + 2 * kept)
    return limit / (1 - float(options.get("dampening", 0)))


def _root_of_ratio(smoothness: float, strong_convexity: float) -> float:
    ratio = strong_convexity / smoothness if smoothness else 1.0
    return math.sqrt(min(max(ratio, 1 / LARGEST_TUNED_CONDITION), 1.0))
