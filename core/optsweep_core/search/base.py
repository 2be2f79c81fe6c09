"""A search chooses a sweep's runs in rounds, each from the results of the rounds before."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from optsweep_core.domain.runs.records import Run
from optsweep_core.domain.specs.grid import Grid


@dataclass(frozen=True)
class Search(ABC):
    """A subclass's fields, declared with `option`, are the keys of `search` in a spec.

    It keeps no state. A round begins only once all earlier runs have ended, and follows from their
    stored results alone. So a search survives any restart, and no number of workers changes it.
    """

    name: ClassVar[str]
    adaptive: ClassVar[bool] = True
    """If not, the first round is the only one, and the sweep is sealed from the start."""

    @abstractmethod
    def most_runs(self, grid: Grid) -> int:
        """A bound on the runs of all rounds together. `grid` is what the spec's factors span."""

    @abstractmethod
    def first_round(self, grid: Grid) -> list[Grid]: ...

    def next_round(self, grid: Grid, ended: Sequence[Run]) -> list[Grid]:
        """`ended` has all runs so far, failed ones too. An empty round ends the search."""
        return []
