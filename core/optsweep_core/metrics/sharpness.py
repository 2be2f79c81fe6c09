"""The Hessian's largest eigenvalue, by Lanczos's method on Hessian-vector products."""

import math
from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from optsweep_core.devices.base import Vector
from optsweep_core.interrupts import stop_if_asked
from optsweep_core.linalg.arrays import Array
from optsweep_core.metrics.base import Metric

LANCZOS_VECTORS = 10
# ARPACK bounds the residual by this share of the eigenvalue, and so its error too.
TOLERANCE = 1e-4


class _Overflow(Exception):
    pass


class Sharpness(Metric):
    name = "sharpness"
    description = "The largest eigenvalue of the training loss's Hessian"

    def score(self, point: Vector) -> dict[str, float]:
        return {self.name: self._largest(point, 1.0)}

    def _largest(self, point: Vector, scale: Vector) -> float:
        """Of the Hessian with its rows and its columns multiplied by `scale`."""
        device, dtype = self.problem.device, self.problem.start.dtype
        product = self.problem.hessian_at(point)

        def times(vector: Array) -> Array:
            stop_if_asked()
            image = device.get(scale * product(scale * device.put(vector.astype(dtype))))
            if not np.isfinite(image).all():
                raise _Overflow
            return image.astype(np.float64, copy=False)

        try:
            return _largest_eigenvalue(times, len(point))
        except _Overflow:
            return math.nan


class PreconditionedSharpness(Sharpness):
    name = "preconditioned_sharpness"
    description = "The largest eigenvalue of P⁻¹H, for the divisor P of Adam, AdamW or RMSprop"
    needs_preconditioner = True

    def score(self, point: Vector) -> dict[str, float]:
        """The symmetric P^(−½) H P^(−½) has the same eigenvalues."""
        divisor = self.optimizer.preconditioner(self.state)
        return {self.name: math.nan if divisor is None else self._largest(point, divisor**-0.5)}


def _largest_eigenvalue(times: Callable[[Array], Array], size: int) -> float:
    """The start is random each time. The last eigenvector could hide one that has overtaken it."""
    if size <= LANCZOS_VECTORS:
        return float(np.linalg.eigvalsh([times(unit) for unit in np.eye(size)])[-1])
    random = np.random.default_rng(0)
    start = random.standard_normal(size)
    # ARPACK's tolerance is absolute for tiny eigenvalues, so the operator is scaled to about 1.
    if not (unit := float(np.abs(times(start)).max())):
        return 0.0
    operator = LinearOperator((size, size), lambda vector: times(vector) / unit, dtype=np.float64)
    found = eigsh(
        operator,
        1,
        which="LA",
        v0=start,
        ncv=LANCZOS_VECTORS,
        tol=TOLERANCE,
        return_eigenvectors=False,
    )
    return float(found[0]) * unit
