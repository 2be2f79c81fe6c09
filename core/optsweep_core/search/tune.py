"""Tunes each entry on each problem with the same number of trials, and then runs the winners.

The trials have seeds of their own, so a winner's score on the sweep's seeds has no selection bias.
"""

import itertools
import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from optsweep_core.domain.errors import Invalid, nearest, shown
from optsweep_core.domain.options import option
from optsweep_core.domain.runs.further_metrics import VALIDATION_LOSS, higher_is_better
from optsweep_core.domain.specs.factors import Controls
from optsweep_core.domain.specs.grid import Grid, Mark, Method, Phase, Space
from optsweep_core.domain.values import Rule
from optsweep_core.linalg.arrays import Array
from optsweep_core.search.base import SCORES, Ended, Search, by_study
from optsweep_core.search.samplers import Dimension, spread_evenly
from optsweep_core.search.tpe import suggested

FIRST_TUNING_SEED = 1_000_000
# A run's last digits depend on whether it was in a cohort, and must not decide between trials.
DIGITS = 9
# TPE begins with so many evenly spread trials. Its later rounds are small shares of the budget.
FIRST_TRIALS, LATER_ROUNDS, SMALLEST_ROUND = 8, 10, 2
# A winner within this share of a range's end is at its edge. With few trials the share is wider.
EDGE, WIDEST_EDGE = 0.05, 0.25


def _word(default: str | None, description: str, *choices: str) -> Rule:
    return Rule(
        type="word", default=default, description=description, choices=choices, auto=default is None
    )


@dataclass(frozen=True)
class Tune(Search):
    name = "tune"
    takes_spaces = True
    answer = "tuning"

    trials: int = option(
        Rule(type="int", default=40, description="For each entry and problem", ge=1, le=10_000)
    )
    metric: str | None = option(
        _word(None, "What to tune for; auto is the validation or final loss")
    )
    direction: str | None = option(
        _word(None, "For a metric whose name does not say", "minimize", "maximize")
    )
    sampler: str = option(_word("sobol", "How trials are chosen", "sobol", "tpe"))
    seeds_per_trial: int = option(
        Rule(type="int", default=1, description="A trial's score is their mean", ge=1, le=100)
    )
    seed: int = option(Rule(type="int", default=0, description="Of the sampler", ge=0, le=2**31))

    def check(self, grid: Grid, controls: Controls) -> None:
        metric, infos = self.metric, grid.model_infos.values()
        if metric is None or metric in SCORES:
            return
        if metric.startswith("test_"):
            fix = f"Tune for {VALIDATION_LOSS}, and report this one"
            raise Invalid("nothing is chosen on the test split", field="search.metric", fix=fix)
        known = [*SCORES, *controls.record]
        if min(grid.levels["validation"]):
            classify = all(info.classifier for info in infos)
            known += [VALIDATION_LOSS, *["train_accuracy", "validation_accuracy"] * classify]
        # Only a user's model knows which metrics and splits it has.
        may_be_own = all(info.plugin for info in infos) and metric.startswith(
            ("train_", "validation_")
        )
        if metric not in known and not may_be_own:
            fix = "Add `validation: 0.2`" if metric == VALIDATION_LOSS else nearest(metric, known)
            raise Invalid(f"these runs have no {shown(metric)}", field="search.metric", fix=fix)
        if self.direction is None and higher_is_better(metric) is None:
            cause = f"it is not known whether a higher {metric} is better"
            raise Invalid(cause, field="search.direction", fix="Give minimize or maximize")

    def most_runs(self, grid: Grid) -> int:
        seeds = len(grid.levels["seed"])
        studies = grid.total // (len(grid.methods) * seeds) * len(grid.spaces)
        return studies * (self.trials * self.seeds_per_trial + seeds)

    def next_round(self, grid: Grid, ended: Sequence[Ended]) -> list[Grid]:
        if ended and ended[-1].mark.phase == Phase.FINAL:
            return []
        studies, numbers, rounds = by_study(ended), itertools.count(), []
        tried = len(studies[0]) // self.seeds_per_trial
        is_over = tried == self.trials
        unused = (
            seed for seed in itertools.count(FIRST_TUNING_SEED) if seed not in grid.levels["seed"]
        )
        seeds = (
            grid.levels["seed"]
            if is_over
            else tuple(itertools.islice(unused, self.seeds_per_trial))
        )
        first = [] if tried else [self._first_trials(space) for space in grid.spaces]
        for problem in grid.problems(seeds=seeds):
            chosen = []
            for place, (space, study) in enumerate(zip(grid.spaces, numbers, strict=False)):
                if is_over:
                    found = [(t, m) for t, m, _ in self._winner(studies[study])]
                else:
                    methods = self._later_trials(space, studies[study]) if tried else first[place]
                    found = list(enumerate(methods, tried))
                phase = Phase.FINAL if is_over else Phase.SEARCH
                chosen += [
                    (method, Mark(phase, space.label, study, trial)) for trial, method in found
                ]
            rounds += [problem.running(chosen)] if chosen else []
        return rounds

    def metric_of(self, recorded: Container[str]) -> str:
        """`recorded` has the names of the runs' further metrics."""
        return self.metric or (VALIDATION_LOSS if VALIDATION_LOSS in recorded else "final_loss")

    @property
    def maximizes(self) -> bool:
        if self.direction is None:
            return bool(self.metric and higher_is_better(self.metric))
        return self.direction == "maximize"

    def edges(self, space: Space, setting: Mapping[str, Any]) -> list[str]:
        """The dimensions in which a better setting may lie beyond this one's."""
        reach = min(max(EDGE, 2.0 ** -math.floor(math.log2(self.trials))), WIDEST_EDGE)
        found = []
        for name, levels in space.dimensions.items():
            dimension, value = Dimension(levels), setting[name]
            if not dimension.is_ordered or value is None:
                continue
            place = dimension.place_of(value)
            near = 1 / dimension.count if dimension.count else reach
            # Nothing lies below an amount of zero, or a count of one.
            is_floor = dimension.values[0] == 0 or (dimension.values[0], type(value)) == (1, int)
            if place > 1 - near or (place < near and not is_floor):
                found.append(name)
        return found

    def _first_trials(self, space: Space) -> list[Method]:
        count = (
            self.trials
            if self.sampler == "sobol"
            else min(self._round_size(FIRST_TRIALS), self.trials)
        )
        return _methods(space, spread_evenly(_dimensions(space), count, self.seed))

    def _later_trials(self, space: Space, runs: Sequence[Ended]) -> list[Method]:
        trials, dimensions = self._scored(runs), _dimensions(space)
        count = min(self._round_size(SMALLEST_ROUND), self.trials - len(trials))
        if not dimensions:
            return [space.method({})] * count
        places = [
            [
                one.place_of(value)
                for one, value in zip(dimensions, space.setting(trial.method).values(), strict=True)
            ]
            for trial in trials
        ]
        order = sorted(range(len(trials)), key=lambda k: trials[k].merit)
        seed = (self.seed * 100_003 + len(trials)) % 2**32
        return _methods(
            space, suggested(dimensions, np.array(places), np.argsort(order).tolist(), count, seed)
        )

    def _round_size(self, least: int) -> int:
        return max(least, math.ceil(self.trials / LATER_ROUNDS))

    def _winner(self, runs: Sequence[Ended]) -> list["_Trial"]:
        """None, if every trial failed. One that diverged still goes on, to count as a loss."""
        best = min(self._scored(runs), key=lambda trial: trial.merit)
        return [] if best.merit[0] else [best]

    def _scored(self, runs: Sequence[Ended]) -> list["_Trial"]:
        metric = self.metric_of({name for run in runs for name in run.scores})
        ordered = sorted(runs, key=lambda run: run.mark.trial or 0)
        return [
            _Trial(number, own[0].method, self._merit(own, metric))
            for number, own in enumerate(
                itertools.batched(ordered, self.seeds_per_trial, strict=True)
            )
        ]

    def _merit(self, runs: Sequence[Ended], metric: str) -> tuple[float, ...]:
        """Lower is better. The loss breaks ties, and after that the lower rate."""

        def mean(name: str, sign: int = 1) -> float:
            values = [None if run.diverged else run.scores.get(name) for run in runs]
            total = sum((math.inf if one is None else sign * one) / len(runs) for one in values)
            return float(f"{total:.{DIGITS}g}")

        method, failed = runs[0].method, not all(run.done for run in runs)
        score = mean(metric, -1 if self.maximizes else 1)
        return failed, score, mean("final_loss"), (method.lr or 1) * method.lr_scale


class _Trial(NamedTuple):
    number: int
    method: Method
    merit: tuple[float, ...]


def _dimensions(space: Space) -> list[Dimension]:
    return list(map(Dimension, space.dimensions.values()))


def _methods(space: Space, places: Array) -> list[Method]:
    named = dict(zip(space.dimensions, _dimensions(space), strict=True))
    return [
        space.method(
            {name: one.value_at(at) for (name, one), at in zip(named.items(), row, strict=True)}
        )
        for row in places.tolist()
    ]
