"""One request for a summary, and what a summary gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import polars as pl

from optsweep_core.analysis.figures.canvas import Canvas
from optsweep_core.analysis.source import RunSource
from optsweep_core.analysis.tables import tex_bytes
from optsweep_core.domain.runs.records import Outcome, SecondsBasis
from optsweep_core.domain.runs.rules import THRESHOLD, threshold_of
from optsweep_core.domain.service.replies import ColumnKind, Summary
from optsweep_core.domain.specs.factors import (
    FACTORS,
    HELD_OUT,
    PROBLEM_FACTORS,
    RATE_FACTORS,
    STEP_FACTORS,
    SWEEP,
)
from optsweep_core.domain.text.labels import counted
from optsweep_core.models import MODELS

GREW = pl.col("outcome") == Outcome.DIVERGED.value
RATE = RATE_FACTORS
# Seconds mean nothing across these.
CLOCK = ("hardware", "seconds_basis")
# Which varied factor a summary groups by when the one it prefers is held fixed.
FALLBACKS = ("dataset", "model", "condition_number", "n_samples", "n_features", *RATE)


class Unanswerable(Exception):
    """The request is sound, but these runs cannot answer it. The message is the verdict."""


@dataclass(frozen=True)
class Query:
    source: RunSource
    by: list[str] | None
    rule: str
    parameters: Mapping[str, str]
    notes: list[str] = field(default_factory=list)
    """What a reader must know to trust the table. Every format but CSV prints them."""
    apart: Sequence[str] = ()
    """Factors that every grouping has, since the sweeps of one summary differ in them."""
    chosen_rates: dict[str, str] = field(default_factory=dict)
    """Filled in where each optimizer is taken at its best rate, for a figure's legend."""
    tried: RunSource | None = None
    """All the runs, where `source` has only those of each optimizer's best setting."""

    @property
    def threshold(self) -> float:
        return threshold_of(self.source.controls)

    @property
    def over_threshold(self) -> pl.Expr:
        return (pl.col("final_loss") > self.threshold).fill_null(True)

    @property
    def factors(self) -> list[str]:
        """The varied factors but the seed. An option is part of its component's label."""
        return [name for name in self.source.varied if name in (*FACTORS, SWEEP) and name != "seed"]

    @property
    def problem(self) -> list[str]:
        """The varied factors that tell problems apart, the seed among them."""
        return [name for name in PROBLEM_FACTORS if name in self.source.varied]

    def frame(self, *columns: str) -> pl.DataFrame:
        """These columns of the done runs, always in one order."""
        runs = self.source.frame(list(dict.fromkeys(columns)))
        if "seconds_basis" in columns and self._has_priced_runs():
            return runs.with_columns(seconds_basis=pl.lit(SecondsBasis.PROJECTED.value))
        return runs

    def _has_priced_runs(self) -> bool:
        """Whether a run was in a cohort is an accident of scheduling, and must split no rivals.

        Its seconds are priced from a measured sample on the same rows, and so can stand beside
        measured ones. All of them then go by the weaker name.
        """
        runs = self.source.frame(["effective_engine", "seconds_basis"]).unique()
        if ("rows", SecondsBasis.PROJECTED) not in runs.rows():
            return False
        if SecondsBasis.MEASURED in runs["seconds_basis"]:
            self.notes.append("Some runs stepped together, so all seconds count as projected.")
        return True

    def groups(self, *default: str) -> list[str]:
        return list(dict.fromkeys([*(default if self.by is None else self.by), *self.apart]))

    def optimizer_and(self, preferred: str, without: Sequence[str] = ()) -> list[str]:
        """The usual grouping: by optimizer and one more factor, if any is varied."""
        if self.by is not None:
            return self.groups()
        others = [name for name in self.factors if name not in ("optimizer", *without)]
        ranked = dict.fromkeys(name for name in (preferred, *FALLBACKS, *others) if name in others)
        return self.groups("optimizer", *islice(filter(self.is_an_axis, ranked), 1))

    def is_an_axis(self, factor: str) -> bool:
        """A setting that only differs between optimizers would split them, and nothing else."""
        if factor not in STEP_FACTORS or len(self.source.optimizers) == 1:
            return True
        settings = self.frame("optimizer", factor)
        return settings.n_unique() > settings["optimizer"].n_unique()

    def drawable(self, runs: pl.DataFrame, by: list[str], most: int) -> list[str]:
        """The usual grouping, without its last factors where they make too many groups."""
        spare = [name for name in by[1:] if name not in self.apart]
        while self.by is None and spare and runs.n_unique(by) > most:
            by = [name for name in by if name != spare[-1]]
            spare.pop()
        return by

    def load(self, *columns: str) -> pl.DataFrame:
        """The done runs with these columns, and with `outcome`, `diverged`, `seed` and `seeded`."""
        replicated = "seed" in self.source.varied
        wanted = [*columns, "outcome"]
        wanted += ["final_loss"] if self.rule == THRESHOLD else []
        wanted += ["seed"] if replicated else []
        runs = self.frame(*wanted)
        if "seed" not in runs.columns:
            runs = runs.with_columns(seed=0)
        runs = runs.with_columns(
            diverged=self.over_threshold if self.rule == THRESHOLD else GREW,
            seeded=self._seeded() if replicated else False,
        )
        if runs["diverged"].all():
            self.notes.append(f"All runs diverged ({counted(runs.height, 'run')}).")
        return runs

    def _seeded(self) -> pl.Expr | pl.Series:
        """Whether the seed draws anything in each run: its data, split, start or batches."""
        if not self.frame("n_samples")["n_samples"].has_nulls():
            return pl.lit(True)
        fixed_start = [name for name, model in MODELS.items() if not model.random_start]
        drawn = ~pl.col("model_name").is_in(fixed_start) | (pl.sum_horizontal(HELD_OUT) > 0)
        drawn |= pl.col("effective_batch_size").is_not_null()
        return self.frame("model_name", "effective_batch_size", *HELD_OUT).select(drawn).to_series()

    def with_gaps(self, runs: pl.DataFrame) -> pl.DataFrame:
        """The runs whose optimum is known. They must be loaded with `optimal_loss`."""
        known = runs.drop_nulls("optimal_loss")
        if known.is_empty():
            raise Unanswerable("These problems have no known optimum, and so no gap.")
        if left_out := runs.height - known.height:
            self.notes.append(f"{counted(left_out, 'run')} left out, having no known optimum.")
        return known

    def limit(self, groups: int, most: int) -> None:
        """For summaries in which a group is a whole curve."""
        if groups > most:
            raise Unanswerable(
                f"{groups:,} groups are more than the {most:,} curves that this summary holds. "
                "Filter the runs, or group by fewer factors."
            )

    def clocks(self, runs: pl.DataFrame) -> list[str]:
        """The columns that rows must split by, so that no seconds are pooled across them."""
        mixed = [name for name in CLOCK if runs[name].n_unique() > 1]
        if mixed:
            self.notes.append(f"Rows split by {' and '.join(mixed)}: seconds are never pooled.")
        if (runs["seconds_basis"] == "projected").any():
            self.notes.append("Projected seconds are counted work times a measured pass.")
        return mixed


@dataclass(frozen=True)
class Finding:
    by: list[str]
    table: pl.DataFrame
    draw: Callable[[Canvas], None] | None
    """None where the runs cannot answer, and the verdict says why."""
    verdict: str | None = None
    tex: Callable[[str, Summary], bytes] = tex_bytes
    """Given the title, it makes the table for a paper."""


@dataclass(frozen=True)
class SummaryKind:
    """A summary, as the registry knows it."""

    name: str
    title: str
    description: str
    find: Callable[[Query], Finding]
    parameters: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The choices of each, default first."""
    column_kinds: Mapping[str, ColumnKind] = field(default_factory=dict)
    """For its columns of shares or seconds. The kind of any other follows from its values' type."""
    ruled: bool = False
    """Whether `rule` decides what diverged. If not, the run's outcome does."""
    takes_metrics: bool = False
    """Whether its `metric` may also name a further metric of the runs."""
    pools: bool = True
    """Whether a row may hold several problems. If not, it takes each problem by itself."""
    takes_trials: bool = False
    """Whether it reads a search's trials. Others take its final runs, unless told otherwise."""
