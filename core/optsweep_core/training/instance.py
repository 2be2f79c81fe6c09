"""A run's problem: the forms in which it can be evaluated, and what is known of its answer."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from optsweep_core.data.arrays import Checkpoint
from optsweep_core.data.design import Rows
from optsweep_core.data.network import start
from optsweep_core.data.quadratic import Curvature, Quadratic
from optsweep_core.data.store import Data, Latest
from optsweep_core.domain.factors import Factors
from optsweep_core.training.devices import HOST, Device
from optsweep_core.training.problems.base import Problem, RowProblem
from optsweep_core.training.problems.linear import LOGISTIC_BEND, SQUARED_BEND, Banded, Linear
from optsweep_core.training.problems.network import Network
from optsweep_core.training.reference import Optimum, logistic_optimum

# At w = 0, where it is largest, the logistic Hessian is this multiple of that of least squares.
LOGISTIC_SCALE = LOGISTIC_BEND / SQUARED_BEND


class Answer(NamedTuple):
    optimum: Optimum | None
    curvature: Curvature | None
    """Of the Hessian at the start, for a convex model."""


class Instance:
    """Every piece is built on first use, and kept with the data for the runs that follow."""

    def __init__(
        self, factors: Factors, data: Data, device: Device, checkpoint: Checkpoint
    ) -> None:
        self.factors, self._data, self.device = factors, data, device
        self.checkpoint = checkpoint
        self.n_samples = data.n_samples

    def answer(self) -> Answer:
        factors = self.factors
        if factors.model == "mlp":
            return Answer(None, None)
        if factors.model == "least_squares":
            quadratic = self._quadratic(factors.l2)
            return Answer(Optimum(quadratic.optimum, quadratic.optimal_loss), quadratic.curvature)
        return self._with_rows("answer", self._logistic_answer)

    def reduced(self, *, any_coordinates: bool) -> Problem:
        l2, design = self.factors.l2, self._data.design
        quadratic = self._quadratic(l2)
        if any_coordinates and quadratic.band is not None and self.device is HOST:
            return Banded(quadratic, self.n_samples)

        def build() -> Linear:
            factor, put, zeros = design.factor, self.device.put, np.zeros(design.width)
            rows, penalty = Rows(put(factor.features), put(factor.target)), design.penalty(l2)
            return Linear(self.device, rows, zeros, penalty, self.n_samples)

        return self._data.cache.get("reduced", l2, build)

    def on_rows(self) -> RowProblem:
        factors, device = self.factors, self.device

        def build(host_rows: Rows) -> RowProblem:
            rows = self._rows().get("placed", None, lambda: Rows(*map(device.put, host_rows)))
            weights = start(factors, self._data.n_features)
            if factors.model == "mlp":
                return Network(device, rows, weights, factors)
            penalty, logistic = self._data.design.penalty(factors.l2), factors.model == "logistic"
            return Linear(device, rows, weights, penalty, self.n_samples, logistic=logistic)

        return self._with_rows("problem", build)

    def row_smoothness(self) -> float:
        return self._with_rows("row_smoothness", lambda _: self.on_rows().row_smoothness())

    def network_smoothness(self) -> float:
        network = self.on_rows()
        assert isinstance(network, Network)
        return self._with_rows("smoothness", lambda _: network.smoothness())

    def data_curvature(self) -> Curvature:
        """That of least squares on this data, whatever the model."""
        return self._quadratic(0.0).curvature

    def target_variance(self) -> float:
        """The mean squared error of always predicting the targets' mean."""
        return self._with_rows("variance", lambda rows: float(rows.y.var(dtype=np.float64)))

    def _quadratic(self, l2: float) -> Quadratic:
        return self._data.cache.get("quadratic", l2, lambda: Quadratic(self._data.design, l2))

    def _rows(self) -> Latest:
        key = self.factors.model, self.factors.dtype
        return self._data.cache.derive("rows", key, self._data.draw_rows)

    def _with_rows[T](self, name: str, build: Callable[[Rows], T]) -> T:
        factors, rows = self.factors, self._rows()
        network = factors.width and (factors.seed, factors.width, factors.depth, factors.activation)
        return rows.get(name, (factors.l2, network), lambda: build(rows.value))

    def _logistic_answer(self, rows: Rows) -> Answer:
        design, l2 = self._data.design, self.factors.l2
        quadratic = self._quadratic(l2 / LOGISTIC_SCALE)
        zeros = np.zeros(design.width)
        problem = Linear(HOST, rows, zeros, design.penalty(l2), self.n_samples, logistic=True)
        optimum = logistic_optimum(
            problem, lambda g: quadratic.hessian_solution(g) / LOGISTIC_SCALE, self.checkpoint
        )
        largest, smallest, rank, size = quadratic.curvature
        curvature = Curvature(largest * LOGISTIC_SCALE, smallest * LOGISTIC_SCALE, rank, size)
        return Answer(optimum, curvature)
