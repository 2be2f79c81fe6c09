"""A grid's runs with each optimizer at the best of all its settings: options, rates and recipes."""

import re
from collections.abc import Sequence
from functools import cached_property

import polars as pl

from optsweep_core.analysis.grouping import ordered
from optsweep_core.analysis.query import RATE, Query
from optsweep_core.analysis.source import View
from optsweep_core.analysis.tuning import (
    CHOSEN_ON_VALIDATION,
    best_rates,
    load_for_tuning,
    rates_tried,
)
from optsweep_core.domain.specs.factors import BUDGET_FACTORS, STEP_FACTORS
from optsweep_core.domain.text.labels import group_text, listed


class BestSettings(View):
    """An optimizer goes by its bare name. The column `choices` counts the settings that it had."""

    def __init__(self, query: Query) -> None:
        super().__init__(query.source)
        self._query = query
        kept = (*BUDGET_FACTORS, *query.groups())
        self._searched = [n for n in query.factors if n in STEP_FACTORS and n not in kept]
        names = (re.sub(r"\(.*\)", "", label) for label in query.source.optimizers)
        self.optimizers = list(dict.fromkeys(names))
        self.varied = [
            name
            for name in query.source.varied
            if name not in self._searched and (name in kept or not name.startswith("optimizer."))
        ]

    def frame(self, columns: Sequence[str]) -> pl.DataFrame:
        stored = (name for name in columns if name != "choices")
        runs = self._source.frame(list(dict.fromkeys([*stored, "id", "optimizer_name"])))
        chosen = runs.join(self._chosen, "id", maintain_order="left")
        return chosen.with_columns(optimizer="optimizer_name").select(columns)

    @cached_property
    def _chosen(self) -> pl.DataFrame:
        query, setting = self._query, ["optimizer", *self._searched]
        others = (name for name in (*query.factors, *query.groups()) if name not in setting)
        case = list(dict.fromkeys(["optimizer_name", *(n for n in others if n != "seed")]))
        keys = list(dict.fromkeys([*case, *setting, *RATE]))
        runs = load_for_tuning(query, "id", *keys)
        tried = rates_tried(runs, keys, query.source.controls.tolerance)
        best = best_rates(ordered(tried, keys).with_columns(choices=pl.len().over(case)), case)
        winners = ordered(best.select(setting).unique(), setting).to_dicts()
        query.notes.append(
            "Each optimizer takes the best of its settings on each problem: "
            f"{listed((f'({group_text(one)})' for one in winners), most=12)}."
        )
        if best["held_out"].count():
            query.notes.append(CHOSEN_ON_VALIDATION)
        return runs.join(best, keys, nulls_equal=True).select("id", "choices")
