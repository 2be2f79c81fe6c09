"""The built-in optimizers, as the API and the spec know them."""

from collections.abc import Mapping
from typing import Any

from optsweep_core.domain.catalog import adaptive, curvature, first_order
from optsweep_core.domain.factors import Factors
from optsweep_core.domain.optimizers import OptimizerInfo

BUILT_IN: dict[str, OptimizerInfo] = {
    info.name: info for family in (first_order, adaptive, curvature) for info in family.OPTIMIZERS
}


def batch_rows(factors: Factors, n_samples: int) -> int | None:
    """The rows in each of a run's batches, or None if it steps on the full gradient."""
    info = BUILT_IN.get(factors.optimizer_name)
    if info is not None and info.batches == "always":
        return min(factors.batch_size or 1, n_samples)
    if factors.batch_size is None or factors.batch_size >= n_samples:
        return None
    return factors.batch_size


def most_passes(name: str, options: Mapping[str, Any], steps: int, hessian_passes: int) -> float:
    """The data passes that so many steps can take, apart from the searches of Newton and BFGS.

    `hessian_passes` is what Newton's method pays for its Hessians in all.
    """
    if name in ("lbfgs", "torch_lbfgs"):
        budget = curvature.evaluation_budget(options)
        return steps * (
            budget if options["line_search_fn"] else min(budget, int(options["max_iter"]))
        )
    if name == "svrg":
        return steps * (1 + 2 * float(options["inner_epochs"]))
    return steps + hessian_passes * (name == "newton")


def is_reduced(factors: Factors, n_samples: int) -> bool:
    """Whether the run needs only the triangular factor of its data, and never the rows."""
    return (
        factors.engine is None
        and factors.model == "least_squares"
        and factors.dtype == "float64"
        and batch_rows(factors, n_samples) is None
    )
