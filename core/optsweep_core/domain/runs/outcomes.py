"""What became of a run. Every test is a ratio, so the data's units never matter."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from optsweep_core.domain.runs.records import Outcome

# Relative differences between losses that are too small to trust.
ROUNDING = {"float64": 1e-13, "float32": 1e-6}
# A run is improving if its last fifth removed more than this share of what remained.
PROGRESS = 1e-3


def before_last_fifth(steps: int) -> int:
    """The step from which progress is judged."""
    return steps - math.ceil(steps / 5)


@dataclass(frozen=True)
class OutcomeRule:
    """Judges losses, one or an array at a time, against a run's start."""

    initial_loss: float
    optimal_loss: float | None
    baseline_loss: float | None
    """For a network: the loss of the best constant prediction."""
    tolerance: float
    dtype: str

    @property
    def ceiling(self) -> float:
        """The largest loss that is not above the start."""
        return self.initial_loss + ROUNDING[self.dtype] * abs(self.initial_loss)

    def gap(self, loss: Any) -> Any:
        """The relative gap: NaN with no optimum or finite start, or on leaving an optimal start."""
        if self.optimal_loss is None or not math.isfinite(self.initial_loss):
            return loss * math.nan
        span = self.initial_loss - self.optimal_loss
        if span <= ROUNDING[self.dtype] * abs(self.initial_loss):
            return np.where(loss <= self.ceiling, 0.0, np.nan)[()]
        excess = loss - self.optimal_loss
        return np.maximum(excess, 0.0) / span

    def reached(self, loss: Any) -> Any:
        """Whether the tolerance is met.

        A network has no known optimum, and a flat gradient proves nothing: a dead network has one
        too. But no loss is below zero, so a loss within the tolerance of zero bounds the gap.
        """
        if self.baseline_loss is None:
            return self.gap(loss) <= self.tolerance
        return loss <= self.tolerance * min(self.initial_loss, self.baseline_loss)

    def outcome(
        self,
        loss: float,
        gradient_norm: float,
        earlier_loss: float,
        stable: bool | None,
        reached: bool,
    ) -> Outcome:
        """The verdict on a final point. `earlier_loss` is from before the last fifth of the run,
        and `reached` is whether `loss` meets the tolerance."""
        if not (math.isfinite(loss) and math.isfinite(gradient_norm)):
            return Outcome.DIVERGED
        if reached:
            return Outcome.CONVERGED
        if loss > self.ceiling:
            return Outcome.TRANSIENT if stable else Outcome.DIVERGED
        remaining = abs(earlier_loss - (self.optimal_loss or 0.0))
        fell = earlier_loss - loss > PROGRESS * remaining
        return Outcome.IMPROVING if fell else Outcome.STALLED
