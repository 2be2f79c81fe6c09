from optsweep_core.metrics.base import Metric


class LargestWeight(Metric):
    name = "largest_weight"
    description = "The largest absolute weight"

    def measure(self, weights):
        return float(abs(weights).max())
