"""From a row or a count of a summary to the list of the runs behind it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from optsweep_api.dashboard.view import PageQuery
from optsweep_core.analysis import registry
from optsweep_core.analysis.figures.options import FIGURE_OPTIONS
from optsweep_core.analysis.tuning import BEST
from optsweep_core.domain.runs.filters import FILTER_RULES, is_option
from optsweep_core.domain.service.replies import Sweep
from optsweep_core.domain.specs.factors import SWEEP
from optsweep_core.domain.values import Scalar, rounded, value_text
from optsweep_core.search.grid import GridSearch

# What narrows a row's runs to those of one count. Any other count leads to all of the row's runs.
NARROWED_BY = {
    "diverged": {"diverged": "true"},
    "disputed": {"disputed": "true"},
    "converged": {"outcome": "converged"},
    "predicted": {"predicted_stable": "true,false"},
    "predicted_unstable": {"predicted_stable": "false"},
}


class RowLinks(NamedTuple):
    runs: dict[int, str]
    """The row's runs, in each sweep that may hold some."""
    counts: dict[str, str]
    """By column. A row that spans several sweeps has none."""


def row_links(
    sweeps: Sequence[Sweep], summary: Mapping[str, Any], asked: PageQuery, row: Mapping[str, Any]
) -> RowLinks:
    query = _of_row(summary, asked, row)
    holders = [one for one in sweeps if row.get(SWEEP) in (None, one.id, str(one.id))] or sweeps
    takes_trials = registry.KINDS[summary["name"]].takes_trials

    def address(sweep: Sweep, changes: Mapping[str, str]) -> str:
        is_final = sweep.search != GridSearch.name and not takes_trials and not query.get("phase")
        phase = {"phase": "final"} if is_final else {}
        return f"/sweeps/{sweep.id}/runs{query.set(**changes, **phase)}"

    counts = {
        column["name"]: address(holders[0], _of_count(column["name"], row, asked))
        for column in summary["columns"]
        if column["kind"] == "count" and row[column["name"]] and not holders[1:]
    }
    return RowLinks({sweep.id: address(sweep, {}) for sweep in holders}, counts)


def _of_row(summary: Mapping[str, Any], asked: PageQuery, row: Mapping[str, Any]) -> PageQuery:
    name, is_best_setting = summary["name"], asked.get("settings") == BEST
    levels: dict[str, str] = {}
    for factor in (factor for factor in summary["by"] if factor in row):
        key = factor.replace("_name", ".name")
        key = "optimizer.name" if key == "optimizer" and is_best_setting else key
        if key in FILTER_RULES or is_option(key):
            rivals: list[Scalar] = [row[factor]]
            rivals += [row["baseline"]] if factor == "optimizer" and "baseline" in row else []
            levels[key] = ",".join(map(value_text, rivals))
    query = asked.filters.set(**levels, rule=summary["rule"])
    if is_best_setting or ("best_lr" in row and "rates" in registry.KINDS[name].parameters):
        chooser = asked.without(*FIGURE_OPTIONS).set(by=",".join(summary["by"]))
        return query.set(behind=f"{name}{chooser}")
    return query


def _of_count(column: str, row: Mapping[str, Any], asked: PageQuery) -> dict[str, str]:
    changes = {"outcome": row["outcome"]} if column == "count" else NARROWED_BY.get(column, {})
    if asked.get("tolerance"):  # Stored outcomes go by the spec's tolerance.
        changes = {key: value for key, value in changes.items() if key != "outcome"}
    if (scale := row.get("best_lr_scale")) and column in ("runs", "converged"):
        rate = value_text(rounded(row["best_lr"] / scale))
        return changes | {"lr": f"{rate},auto", "lr_scale": value_text(scale)}
    return changes
