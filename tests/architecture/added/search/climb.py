"""Multiplies each run's rate until it diverges."""

from dataclasses import dataclass

from optsweep_core.domain.options import option
from optsweep_core.domain.specs.grid import Mark
from optsweep_core.domain.values import Rule
from optsweep_core.search.base import Search, by_study


@dataclass(frozen=True)
class Climb(Search):
    name = "climb"

    factor: float = option(Rule(type="float", default=2.0, gt=1))
    rounds: int = option(Rule(type="int", default=20, ge=1))

    def most_runs(self, grid):
        return grid.total * self.rounds

    def next_round(self, grid, ended):
        (method,), studies = grid.methods, by_study(ended)
        rounds = []
        for study, problem in enumerate(grid.problems()):
            if not any(run.diverged for run in studies[study]):
                faster = method._replace(lr=method.lr * self.factor ** len(studies[study]))
                rounds.append(problem.running([(faster, Mark(study=study))]))
        return rounds
