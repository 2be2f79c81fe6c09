"""Robust regression under the pseudo-Huber loss."""

from dataclasses import dataclass

from optsweep_core.domain.options import option
from optsweep_core.domain.values import Rule
from optsweep_core.models.base import LinearModel


@dataclass(frozen=True)
class Huber(LinearModel):
    name = "huber"
    description = "Linear regression whose loss grows linearly past delta"
    largest_curvature = 1.0

    delta: float = option(Rule(type="float", default=1.0, gt=0, description="Where it bends"))

    def loss_and_slopes(self, xp, scores, targets):
        errors = scores - targets
        root = xp.sqrt(1 + (errors / self.delta) ** 2)
        return self.delta**2 * (root - 1), errors / root

    def curvatures(self, xp, scores, targets):
        return (1 + ((scores - targets) / self.delta) ** 2) ** -1.5
