"""Finds the lowest rate that diverges: by a scan, since stability need not be monotone in the rate,
and then by bisection below the first rate of the scan that diverged."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.options import option
from optsweep_core.domain.specs.factors import Controls
from optsweep_core.domain.specs.grid import Grid, Mark, Phase
from optsweep_core.domain.values import Rule, rounded
from optsweep_core.search.base import Ended, Search, by_study


@dataclass(frozen=True)
class CriticalRate(Search):
    name = "critical_lr"
    answer = "critical-lr"

    min: float = option(Rule(type="float", default=1e-6, description="The lowest rate", ge=1e-100))
    max: float = option(
        Rule(type="float", default=100.0, description="The highest rate", gt=0, le=1e100)
    )
    precision: float = option(
        Rule(
            type="float",
            default=0.01,
            description="How far apart the last two rates may be",
            ge=1e-9,
            le=1,
        )
    )
    scan: int = option(
        Rule(type="int", default=25, description="Rates tried before bisecting", ge=2, le=1000)
    )

    def fixed_rate(self) -> float:
        return self.min

    def check(self, grid: Grid, controls: Controls) -> None:
        if self.min >= self.max:
            raise Invalid("it is not below max", field="search.min", fix="Give a wider range")

    def most_runs(self, grid: Grid) -> int:
        gap = math.log(self.max / self.min) / (self.scan - 1)
        halvings = math.ceil(math.log2(max(gap / math.log1p(self.precision), 1)) + 1e-6)
        return grid.total * (self.scan + halvings)

    def next_round(self, grid: Grid, ended: Sequence[Ended]) -> list[Grid]:
        studies, numbers, rounds = by_study(ended), itertools.count(), []
        scanned = list(map(rounded, np.geomspace(self.min, self.max, self.scan)))
        for problem in grid.problems():
            chosen = []
            for method, study in zip(grid.methods, numbers, strict=False):
                probes = studies[study]
                for trial, rate in enumerate(
                    self._bisected(probes) if probes else scanned, len(probes)
                ):
                    chosen.append(
                        (method._replace(lr=rate), Mark(Phase.SEARCH, None, study, trial))
                    )
            rounds += [problem.running(chosen)] if chosen else []
        return rounds

    def _bisected(self, probes: Sequence[Ended]) -> list[float]:
        """The next rate, if there is one. After a probe that failed, the bracket stays as it is."""
        rates = {run.method.lr or 0.0: run for run in probes}
        high = min((rate for rate, run in rates.items() if run.done and run.diverged), default=0.0)
        low = max((rate for rate in rates if rate < high), default=0.0)
        if not low or high <= low * (1 + self.precision) or not rates[low].done:
            return []
        return [rounded(math.sqrt(low * high))]
