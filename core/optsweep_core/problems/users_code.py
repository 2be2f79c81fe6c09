"""What the problems that run a user's own code have in common."""

from abc import abstractmethod
from typing import Any

from optsweep_core.devices.base import Vector
from optsweep_core.problems.base import Objective
from optsweep_core.problems.generators import restore_generators, saved_generators


class UsersProblem(Objective):
    """Such code may draw random numbers or look at its mode, unless a trial shows otherwise."""

    has_modes = seeds_generators = True
    optimal_loss: float | None = None
    has_scores = False

    @abstractmethod
    def scores(self, weights: Vector) -> dict[str, float]:
        """The held-out losses, and each of the model's own metrics on each split."""

    def snapshot(self) -> dict[str, Any]:
        return {"generators": saved_generators()}

    def restore(self, saved: dict[str, Any]) -> None:
        restore_generators(saved["generators"])
