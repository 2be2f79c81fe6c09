"""A search chooses a sweep's runs in rounds, each from the results of the rounds before."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from optsweep_core.domain.specs.factors import Controls
from optsweep_core.domain.specs.grid import Grid, Mark, Method

SCORES = (
    "final_loss",
    "relative_gap",
    "passes_to_tolerance",
    "final_gradient_norm",
    "parameter_error",
)
"""The fields of a result that a search can go by. With seconds, it would not be repeatable."""


class Ended(NamedTuple):
    """What a search learns of one of its runs."""

    mark: Mark
    method: Method
    done: bool
    """False if it failed, and then it has no result."""
    diverged: bool
    """By the sweep's rule."""
    scores: Mapping[str, float | None]
    """`SCORES`, and its further metrics."""


@dataclass(frozen=True)
class Search(ABC):
    """A subclass's fields, declared with `option`, are the keys of `search` in a spec.

    It keeps no state. A round begins only once all earlier runs have ended, and follows from their
    stored results alone. So a search survives any restart, and no number of workers changes it.
    """

    name: ClassVar[str]
    adaptive: ClassVar[bool] = True
    """If not, the first round is the only one, and the sweep is sealed from the start."""
    takes_spaces: ClassVar[bool] = False
    """Whether what varies in an optimizer's entry is a space to choose from, and not a grid."""
    answer: ClassVar[str | None] = None
    """The summary that tells what it found."""

    def document(self) -> dict[str, Any]:
        """As a spec has it."""
        return {"kind": self.name} | {k: v for k, v in vars(self).items() if v is not None}

    def fixed_rate(self) -> float | None:
        """For a search that sets every rate itself: one to check its methods with."""
        return None

    def check(self, grid: Grid, controls: Controls) -> None:  # noqa: B027 - most have no terms
        """Raise `Invalid` if it cannot search this grid."""

    @abstractmethod
    def most_runs(self, grid: Grid) -> int:
        """A bound on the runs of all rounds together. `grid` is what the spec's factors span."""

    def first_round(self, grid: Grid) -> list[Grid]:
        return self.next_round(grid, [])

    @abstractmethod
    def next_round(self, grid: Grid, ended: Sequence[Ended]) -> list[Grid]:
        """`ended` has all runs so far, failed ones too. An empty round ends the search."""


def by_study(ended: Sequence[Ended]) -> Mapping[int | None, list[Ended]]:
    """A study with no runs yet has an empty list."""
    studies = defaultdict[int | None, list[Ended]](list)
    for run in ended:
        studies[run.mark.study].append(run)
    return studies
