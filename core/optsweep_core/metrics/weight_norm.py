"""How far the weights are from zero, which shows implicit regularization and runaway margins."""

from optsweep_core.devices.cpu import CPU
from optsweep_core.linalg.arrays import Array
from optsweep_core.metrics.base import Metric


class WeightNorm(Metric):
    name = "weight_norm"
    description = "The 2-norm of all the weights, biases included"

    def measure(self, weights: Array) -> float:
        return float(CPU.norm(weights))
