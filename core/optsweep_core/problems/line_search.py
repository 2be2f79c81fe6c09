"""A search for a step that meets the strong Wolfe conditions.

It brackets and then zooms, as in Nocedal and Wright's algorithms 3.5 and 3.6. Its constants and
safeguards are those of torch.optim.LBFGS, so that both try the same steps.
"""

import math
from typing import NamedTuple

import numpy as np

from optsweep_core.linalg.arrays import Array
from optsweep_core.problems.base import Evaluation
from optsweep_core.problems.oracle import Oracle

# The most evaluations that one search makes, as in torch.
TRIALS = 25
DECREASE, FLATNESS = 1e-4, 0.9
# The zoom ends once its two ends differ by less than this in every weight.
NARROWEST = 1e-9
SEARCHES = "its line search sets the length of each step"
"""Why a method that searches takes no schedule."""


class Trial(NamedTuple):
    step: float
    loss: float
    slope: float
    gradient: Array


class LineSearch:
    """One search from `origin` along a direction of descent."""

    def __init__(self, oracle: Oracle, origin: Array, here: Evaluation, direction: Array) -> None:
        self._oracle, self._origin, self._direction = oracle, origin, direction
        self._start = Trial(0.0, here[0], float(here[1] @ direction), here[1])
        self.evaluations = 0

    def strong_wolfe(
        self, step: float, retries: int = TRIALS, narrowest: float = NARROWEST
    ) -> Trial:
        """The step found, or failing that the lowest end of the last bracket."""
        previous, trial = self._start, self._try(step)
        while self.evaluations <= retries:
            if self._too_high(trial) or (self.evaluations > 2 and trial.loss >= previous.loss):
                return self._zoom(previous, trial, retries, narrowest)
            if self._flat(trial):
                return trial
            if trial.slope >= 0:
                return self._zoom(previous, trial, retries, narrowest)
            nearest = trial.step + 0.01 * (trial.step - previous.step)
            further = _cubic_minimum(previous, trial, nearest, 10 * trial.step)
            previous, trial = trial, self._try(further)
        return self._start if self._start.loss <= trial.loss else trial

    def backtrack(self, step: float) -> Trial:
        """Halve the step until the loss falls enough, or else stay."""
        while self.evaluations < 2 * TRIALS:
            trial = self._try(step)
            if not self._too_high(trial):
                return trial
            step /= 2
        return self._start

    def _zoom(self, first: Trial, second: Trial, retries: int, narrowest: float) -> Trial:
        low, high = (second, first) if second.loss < first.loss else (first, second)
        reach = float(np.abs(self._oracle.as_weights(self._direction)).max())
        crowded = False
        while self.evaluations <= retries and abs(high.step - low.step) * reach >= narrowest:
            left, right = sorted((low.step, high.step))
            step, margin = _cubic_minimum(low, high, left, right), 0.1 * (right - left)
            near_an_end = min(right - step, step - left) < margin
            # A step may crowd an end once. A second one is moved away, so the bracket shrinks.
            if near_an_end and (crowded or not left < step < right):
                step = right - margin if right - step < step - left else left + margin
                near_an_end = False
            crowded, trial = near_an_end, self._try(step)
            if self._too_high(trial) or trial.loss >= low.loss:
                low, high = (trial, low) if trial.loss < low.loss else (low, trial)
            elif self._flat(trial):
                return trial
            else:
                low, high = trial, low if trial.slope * (high.step - low.step) >= 0 else high
        return low

    def _try(self, step: float) -> Trial:
        self.evaluations += 1
        loss, gradient = self._oracle.evaluate(self._origin + step * self._direction)
        return Trial(step, loss, float(gradient @ self._direction), gradient)

    def _too_high(self, trial: Trial) -> bool:
        return not trial.loss <= self._start.loss + DECREASE * trial.step * self._start.slope

    def _flat(self, trial: Trial) -> bool:
        return abs(trial.slope) <= -FLATNESS * self._start.slope


def _cubic_minimum(one: Trial, other: Trial, least: float, most: float) -> float:
    """The minimum of the cubic through two trials, within bounds; their middle if it has none."""
    near, far = (one, other) if one.step <= other.step else (other, one)
    width = np.float64(far.step - near.step)
    bend = near.slope + far.slope - 3 * (far.loss - near.loss) / width
    root = np.sqrt(bend * bend - near.slope * far.slope)
    step = float(far.step - width * (far.slope + root - bend) / (far.slope - near.slope + 2 * root))
    return (least + most) / 2 if math.isnan(step) else min(max(step, least), most)
