"""What the problems that run a user's own code have in common."""

import pickle
import random
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from optsweep_core.devices.base import Vector
from optsweep_core.problems.base import Objective


class UsersProblem(Objective):
    """Such code may draw random numbers or look at its mode, unless a trial shows otherwise."""

    has_modes = seeds_generators = True
    optimal_loss: float | None = None
    has_scores = False

    @abstractmethod
    def scores(self, weights: Vector) -> dict[str, float]:
        """The held-out losses, and each of the model's own metrics on each split."""


def generator_states() -> object:
    """Equal before and after some code, unless it drew from NumPy's or Python's generator."""
    return pickle.dumps(np.random.get_state()), random.getstate()


@contextmanager
def unchanged_generators() -> Iterator[None]:
    """What is drawn from NumPy's and Python's global generators in here is drawn again later."""
    numpys, pythons = np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpys)
        random.setstate(pythons)
