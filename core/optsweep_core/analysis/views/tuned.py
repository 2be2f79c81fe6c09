"""The runs of a tuning search, in which an optimizer is an entry of the spec with any setting."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, cast

import polars as pl

from optsweep_core.analysis.source import RunSource, View
from optsweep_core.domain.specs.factors import STEP_FACTORS
from optsweep_core.domain.specs.grid import Space
from optsweep_core.domain.text.labels import level_text
from optsweep_core.search.tune import Tune

TUNING_COLUMNS = ("setting", "edges", "tuned_for", "maximized", "score", "seeds_per_trial")
"""What these runs have beyond others. `edges` names what lies at the edge of its range, if any."""


class TunedRuns(View):
    """A factor is null where it was searched, since it then tells no runs of an entry apart."""

    def __init__(self, source: RunSource) -> None:
        super().__init__(source)
        (spec,) = source.tunings
        self._search, self._spaces = cast("Tune", spec.search), spec.grid.spaces
        self.optimizers = list(dict.fromkeys(space.label for space in self._spaces))
        # An entry's spaces differ in their fixed factors alone, so any one stands for them all.
        self._of = {space.label: space for space in self._spaces}

        def varies(name: str) -> bool:
            if name == "optimizer":
                return len(self.optimizers) > 1
            if name in STEP_FACTORS:
                return len({_fixed(space, name) for space in self._spaces}) > 1
            return not name.startswith("optimizer.")

        self.varied = list(filter(varies, dict.fromkeys(["optimizer", *source.varied])))

    def frame(self, columns: Sequence[str]) -> pl.DataFrame:
        search, metric = self._search, self._search.metric_of(self._source.metric_names)
        own = {
            "optimizer": pl.col("entry"),
            "tuned_for": pl.lit(metric),
            "maximized": pl.lit(search.maximizes),
            "seeds_per_trial": pl.lit(search.seeds_per_trial),
            "score": pl.col(metric),
        }
        for name in STEP_FACTORS:
            searching = [label for label, space in self._of.items() if name in space.dimensions]
            own[name] = pl.when(~pl.col("entry").is_in(searching)).then(name)
        stored = [name for name in columns if name not in TUNING_COLUMNS]
        runs = self._source.frame(list(dict.fromkeys([*stored, "entry", metric])))
        if {"setting", "edges"} & {*columns}:
            runs = runs.hstack(self._settings)
        return runs.select(own.get(name, pl.col(name)).alias(name) for name in columns)

    @cached_property
    def _settings(self) -> pl.DataFrame:
        known = {*STEP_FACTORS, *self._source.option_columns}
        names = {name for space in self._of.values() for name in space.dimensions} & known
        runs = self._source.frame(["entry", *names])
        distinct = runs.unique()
        texts = [self._described(row) for row in distinct.iter_rows(named=True)]
        found = distinct.hstack(pl.DataFrame(texts, {"setting": str, "edges": str}, orient="row"))
        joined = runs.join(found, runs.columns, nulls_equal=True, maintain_order="left")
        return joined.select("setting", "edges")

    def _described(self, row: dict[str, Any]) -> tuple[str, str | None]:
        space = self._of[row["entry"]]
        setting = ", ".join(f"{_short(n)} = {level_text(n, row[n])}" for n in space.dimensions)
        edges = ", ".join(map(_short, self._search.edges(space, row)))
        return setting or "its one setting", edges or None


def _fixed(space: Space, name: str) -> object:
    return None if name in space.dimensions else getattr(space.method({}), name)


def _short(dimension: str) -> str:
    return dimension.removeprefix("optimizer.")
