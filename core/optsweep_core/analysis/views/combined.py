"""The runs of several sweeps as one source, with `sweep` as a factor."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from optsweep_core.analysis.source import SweepSource
from optsweep_core.analysis.views.at_tolerance import AtTolerance
from optsweep_core.analysis.views.tuned import TUNING_COLUMNS
from optsweep_core.domain.runs.filters import Filters, is_option
from optsweep_core.domain.service.replies import Counts
from optsweep_core.domain.specs.factors import (
    COMPONENT_FACTORS,
    FACTORS,
    PROBLEM_FACTORS,
    RATE_FACTORS,
    SOMETIMES_ABSENT,
    STEP_FACTORS,
    SWEEP,
)
from optsweep_core.domain.text.labels import counted, listed, number_text

IDENTITY = (*FACTORS, "phase", "trial")
# Two results of one run are the same if their losses agree to this share of the initial loss.
AGREEMENT = {"float64": 1e-9, "float32": 1e-4}


class Combined:
    """A run that several of the sweeps hold counts once, unless each sweep is wanted `whole`.

    A name that stands for other things in two sweeps gets the sweep's number.
    """

    def __init__(self, parts: Sequence[SweepSource], notes: list[str], *, whole: bool) -> None:
        self._notes, self._whole = notes, whole
        loosest = max(part.controls.tolerance for part in parts)
        self._parts = [
            AtTolerance(part, loosest, notes).as_source()
            if part.controls.tolerance < loosest
            else part
            for part in parts
        ]
        if self._parts != list(parts):
            notes.append(f"All runs are judged at the loosest tolerance, {number_text(loosest)}.")
        finest = min(filter(None, (part.controls.record_every for part in parts)), default=None)
        self.controls = self._parts[0].controls.model_copy(update={"record_every": finest})
        self.name = listed((f"{part.name} ({part.id})" for part in parts), most=3)
        self.sealed = all(part.sealed for part in parts)
        self.tunings = [spec for part in parts for spec in part.tunings]
        self.option_columns = _union(part.option_columns for part in parts)
        self.metric_names = _union(part.metric_names for part in parts)
        self.filters: Filters = {
            name: _union(part.filters.get(name, []) for part in parts)
            for name in _union(part.filters for part in parts)
        }

    @property
    def counts(self) -> Counts:
        each = [part.counts.model_dump() for part in self._parts]
        sums = {state: sum(one[state] for one in each) for state in Counts.model_fields}
        return Counts(**sums | {"done": self._runs.height})

    @property
    def optimizers(self) -> list[str]:
        return _union([*(part.optimizers for part in self._parts), self._runs["optimizer"]])

    @cached_property
    def varied(self) -> list[str]:
        def varies(name: str) -> bool:
            levels = self._runs[name]
            return (levels.drop_nulls() if name in SOMETIMES_ABSENT else levels).n_unique() > 1

        options = (name for part in self._parts for name in part.varied if is_option(name))
        return _union([filter(varies, FACTORS), options, [SWEEP] * self._whole])

    @cached_property
    def unlike(self) -> list[str]:
        """The fewest factors that keep apart the problems, budgets and recipes of the sweeps."""
        runs, found = self._runs, list[str]()
        for name in (*PROBLEM_FACTORS, *STEP_FACTORS):
            if name in ("seed", *RATE_FACTORS) or name not in self.varied:
                continue
            own = ["optimizer"] * (name in STEP_FACTORS)
            cases = self._every.select(SWEEP, name, *own).unique()
            levels = cases.group_by(SWEEP, *own).agg(pl.col(name).sort())
            differs = levels.n_unique([name, *own]) > (levels.n_unique(own) if own else 1)
            known = [*own, *found]
            if differs and runs.n_unique([*known, name]) > (runs.n_unique(known) if known else 1):
                found.append(name)
        return found

    def frame(self, columns: Sequence[str]) -> pl.DataFrame:
        if lacking := [name for name in columns if name not in self._runs]:
            stacked = self._stacked(["id", *lacking]).drop(SWEEP)
            return self._runs.join(stacked, "id", maintain_order="left").select(columns)
        return self._runs.select(columns)

    def traces(self, run_ids: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
        """A run's id is unique across sweeps, so any one of them can find its trace."""
        return self._parts[0].traces(run_ids)

    def _stacked(self, columns: Sequence[str]) -> pl.DataFrame:
        def has(part: SweepSource, name: str) -> bool:
            if name in TUNING_COLUMNS:
                return bool(part.tunings)
            return name in part.option_columns or name not in self.option_columns

        frames = (
            part.frame([name for name in columns if has(part, name)]).with_columns(sweep=part.id)
            for part in self._parts
        )
        return pl.concat(frames, how="diagonal_relaxed")

    @cached_property
    def _runs(self) -> pl.DataFrame:
        """Of a run's copies, the one that holds most metrics stays."""
        if self._whole:
            return self._every
        fullest = self._every.sort("held", descending=True, maintain_order=True)
        kept = fullest.unique(IDENTITY, keep="first")
        if copies := self._every.height - kept.height:
            self._notes.append(f"Left out as copies of another sweep's: {counted(copies, 'run')}.")
        return self._every.join(kept, "id", "semi", maintain_order="left")

    @cached_property
    def _every(self) -> pl.DataFrame:
        names = [f"{factor}_name" for factor in COMPONENT_FACTORS]
        runs = self._stacked(["id", *IDENTITY, *names, "initial_loss", "final_loss", "metrics"])
        runs = runs.with_columns(held=pl.col("metrics").str.count_matches(":").fill_null(0))
        runs = runs.with_columns(self._dataset_names())
        for factor in COMPONENT_FACTORS:
            runs = self._told_apart(runs, factor, self._meanings(runs, factor))
        return self._told_apart(runs, "optimizer", self._results(runs)).drop("metrics")

    def _dataset_names(self) -> pl.Expr:
        """A data set may go by its id in one sweep, and by its name in another."""
        digests = {
            name: digest
            for part in self._parts
            for (kind, name), digest in part.digests.items()
            if kind == "dataset"
        }
        first = {digest: name for name, digest in reversed(digests.items())}
        return pl.col("dataset").replace({name: first[digest] for name, digest in digests.items()})

    def _meanings(self, runs: pl.DataFrame, factor: str) -> pl.DataFrame:
        """For each sweep and label, the first sweep with the same code and the same tuning."""
        parts, rows = {part.id: part for part in self._parts}, []
        seen: dict[str, list[tuple[object, int]]] = {}
        labels = runs.select(SWEEP, factor, f"{factor}_name").unique(maintain_order=True)
        for sweep, label, name in labels.rows():
            tunings = parts[sweep].tunings if factor == "optimizer" else []
            tuning = [
                (spec.search, space.dimensions)
                for spec in tunings
                for space in spec.grid.spaces
                if space.label == label
            ]
            meaning = parts[sweep].digests.get((factor, name)), tuning[:1]
            seen.setdefault(label, []).append((meaning, sweep))
            rows.append((sweep, label, next(s for m, s in seen[label] if m == meaning)))
        return pl.DataFrame(
            rows, {SWEEP: runs[SWEEP].dtype, factor: str, "origin": int}, orient="row"
        )

    def _results(self, runs: pl.DataFrame) -> pl.DataFrame:
        """Each sweep is the origin of a label under which one run has two results."""
        loss = pl.col("final_loss")
        first = loss.first().over(IDENTITY)
        scale = pl.max_horizontal(pl.col("initial_loss").abs(), loss.abs())
        close = (loss - first).abs() <= scale * pl.col("dtype").replace_strict(AGREEMENT)
        differing = runs.filter(~close.fill_null(loss.is_null() & first.is_null()))["optimizer"]
        labels = runs.select(SWEEP, "optimizer").unique()
        disputed = pl.col("optimizer").is_in(differing.unique().to_list())
        return labels.with_columns(origin=pl.when(disputed).then(SWEEP).otherwise(0))

    def _told_apart(self, runs: pl.DataFrame, factor: str, origins: pl.DataFrame) -> pl.DataFrame:
        clashing = origins.filter(pl.col("origin").n_unique().over(factor) > 1)
        if clashing.is_empty():
            return runs
        self._notes.append(
            f"The sweeps differ in the code, tuning or results of "
            f"{listed(clashing[factor].unique().sort())}, so each has its sweep's number."
        )
        joined = runs.join(clashing, [SWEEP, factor], "left", maintain_order="left")
        numbered = pl.format("{} @{}", factor, "origin").fill_null(pl.col(factor))
        return joined.with_columns(numbered.alias(factor)).drop("origin")


def _union[T](lists: Iterable[Iterable[T]]) -> list[T]:
    return list(dict.fromkeys(item for some in lists for item in some))
