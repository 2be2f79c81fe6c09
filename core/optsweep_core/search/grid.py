"""The search that a spec gets by default."""

from collections.abc import Sequence
from dataclasses import dataclass

from optsweep_core.domain.specs.grid import Grid
from optsweep_core.search.base import Ended, Search


@dataclass(frozen=True)
class GridSearch(Search):
    """Runs every point of the grid once."""

    name = "grid"
    adaptive = False

    def most_runs(self, grid: Grid) -> int:
        return grid.total

    def next_round(self, grid: Grid, ended: Sequence[Ended]) -> list[Grid]:
        return [] if ended else [grid]
