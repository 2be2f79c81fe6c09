"""Multiplies each run's rate until it diverges."""

from dataclasses import dataclass

from optsweep_core.domain.options import option
from optsweep_core.domain.values import Rule
from optsweep_core.search.base import Search


@dataclass(frozen=True)
class Climb(Search):
    name = "climb"

    factor: float = option(Rule(type="float", default=2.0, gt=1))
    rounds: int = option(Rule(type="int", default=20, ge=1))

    def most_runs(self, grid):
        return grid.total * self.rounds

    def first_round(self, grid):
        return [grid]

    def next_round(self, grid, ended):
        latest = {(run.seed, run.optimizer): run for run in ended}.values()
        stable = [run for run in latest if run.outcome != "diverged"]
        return [grid.only(run.model_copy(update={"lr": run.lr * self.factor})) for run in stable]
