"""A user's NumPy function with its gradient. It is evaluated on the host, whatever the device."""

import numpy as np

from optsweep_core.devices.base import Device, Vector
from optsweep_core.domain.authoring import Problem
from optsweep_core.domain.errors import Invalid
from optsweep_core.linalg.arrays import Array
from optsweep_core.problems.base import Evaluation, TensorInfo
from optsweep_core.problems.generators import generator_states, unchanged_generators
from optsweep_core.problems.probing import probed_smoothness
from optsweep_core.problems.users_code import UsersProblem


class NumpyProblem(UsersProblem):
    def __init__(self, written: Problem, device: Device, dtype: str, l2: float) -> None:
        self.written, self.device, self._l2, self.n_samples = written, device, l2, 1
        start = np.array(written.start, dtype)
        self._shape, self.start = start.shape, start.reshape(-1)
        with unchanged_generators():
            before = generator_states()
            first, second = self._on_host(self.start), self._on_host(self.start)
            alike = first[0] == second[0] and np.array_equal(first[1], second[1])
            self.has_modes = not alike or generator_states() != before

    def evaluate(self, weights: Vector) -> Evaluation:
        loss, gradient = self._on_host(self.device.get(weights))
        return loss, self.device.put(gradient)

    def evaluate_batch(self, weights: Vector, chosen: Vector, size: int) -> Evaluation:
        return self.evaluate(weights)

    def evaluate_for_trace(self, weights: Vector) -> Evaluation:
        with unchanged_generators():
            return self.evaluate(weights)

    def scores(self, weights: Vector) -> dict[str, float]:
        point, metrics = self.device.get(weights).reshape(self._shape), self.written.metrics
        with unchanged_generators():
            return {
                f"train_{name}": float(metric(point.copy())) for name, metric in metrics.items()
            }

    def tensors(self) -> list[TensorInfo]:
        return [TensorInfo("weight", self._shape, hidden=len(self._shape) > 1)]

    def row_smoothness(self) -> float:
        with unchanged_generators():
            return probed_smoothness(lambda point: self._on_host(point)[1], self.start)

    def _on_host(self, weights: Array) -> tuple[float, Array]:
        """Each call gets its own copy, since a user's function may change its argument."""
        assert self.written.gradient is not None
        point = weights.reshape(self._shape)
        loss = np.asarray(self.written.loss(point.copy()))
        gradient = np.array(self.written.gradient(point.copy()), weights.dtype)
        if loss.size != 1:
            raise Invalid(f"its loss has the shape {loss.shape}", fix="Return one number")
        if gradient.shape != self._shape:
            cause = f"its gradient has the shape {gradient.shape}, and its start {self._shape}"
            raise Invalid(cause, fix="Return a number for each weight")
        penalty = self._l2 / 2 * float(weights @ weights) if self._l2 else 0.0
        return float(loss.item()) + penalty, gradient.reshape(-1) + self._l2 * weights
