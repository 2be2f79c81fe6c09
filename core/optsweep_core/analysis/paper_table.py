"""A comparison as a paper prints it: a row for each optimizer, and a column for each problem."""

import itertools
import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl

from optsweep_core.analysis import paired
from optsweep_core.analysis.contest import Contest
from optsweep_core.analysis.grouping import grouped, numbered
from optsweep_core.analysis.intervals import estimates
from optsweep_core.analysis.tables import tex_float, tex_text
from optsweep_core.domain.service.replies import Summary
from optsweep_core.domain.text.labels import group_text, number_text

PROBLEMS_ACROSS, BLOCKS_IN_A_FLOAT = 4, 4


def paper_table(
    contest: Contest, tests: pl.DataFrame, baseline: str
) -> Callable[[str, Summary], bytes]:
    """`tests` are those against the baseline, with `shown`. The table never contradicts them."""
    return partial(_tex, contest, tests, baseline)


def _tex(
    contest: Contest, tests: pl.DataFrame, baseline: str, title: str, summary: Summary
) -> bytes:
    problem, cells = contest.problem, _cells(contest, tests, baseline)
    names = grouped(cells, ["optimizer"], cells=pl.len())["optimizer"].to_list()
    columns = [
        (
            group_text({name: rows[name][0] for name in problem}) if problem else contest.metric,
            {row["optimizer"]: _cell(row) for row in rows.to_dicts()},
        )
        for rows in cells.sort("group").partition_by("group")
    ]
    if columns[1:]:
        ranks = contest.mean_ranks().select("optimizer", "mean_rank").rows()
        columns.append(("Mean rank", {name: f"{rank:.2f}" for name, rank in ranks}))
    across = math.ceil(len(columns) / math.ceil(len(columns) / (PROBLEMS_ACROSS + 1)))
    blocks = [
        [
            " & ".join(["Optimizer", *(_heading(heading) for heading, _ in some)]) + r" \\",
            r"\midrule",
            *(
                " & ".join([tex_text(name), *(own.get(name, "--") for _, own in some)]) + r" \\"
                for name in names
            ),
        ]
        for some in itertools.batched(columns, across, strict=False)
    ]
    bold = "lowest" if contest.higher is None else "best"
    key = (
        f"Mean {contest.metric} with its 95% interval over seeds. Bold marks the {bold}, and any "
        "that a corrected paired test does not tell from it."
    )
    method = [note for note in summary.notes if not note.startswith("The difference")]
    caption = tex_text(" ".join([f"{title}.", key, summary.verdict or "", *method]))
    label = "-".join(
        re.findall(r"[a-z0-9]+", f"{title.rpartition(':')[0]} {contest.metric}".lower())
    )
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for number, some in enumerate(itertools.batched(blocks, BLOCKS_IN_A_FLOAT, strict=False), 1):
        body = [line for block in some for line in (r"\midrule", *block)][1:]
        own, ending = (
            (caption, "") if number == 1 else (tex_text(f"{title}, continued."), f"-{number}")
        )
        lines += tex_float(
            own, "l" + "c" * across, [r"\toprule", *body], f"tab:compare-{label}{ending}"
        )
    return "\n".join([*lines, ""]).encode()


def _cells(contest: Contest, tests: pl.DataFrame, baseline: str) -> pl.DataFrame:
    """A row for each optimizer and problem. The winner loses fewest runs, and has the best mean."""
    runs, problem = contest.runs, contest.problem
    by = ["optimizer", *problem]
    cells = grouped(runs, by, runs=pl.len(), lost=pl.col("cost").null_count(), cost=pl.mean("cost"))
    cells = cells.hstack(estimates(runs, by, means={"mean": pl.col("value")}, signed=True))
    cells = numbered(cells, grouped(runs, problem, runs=pl.len()), problem)
    order = cells.drop_nulls("cost").sort(
        pl.col("lost") / pl.col("runs"), "cost", maintain_order=True
    )
    winners = order.unique("group", keep="first").select(*by, "group")
    best = runs.join(winners, by, "semi", nulls_equal=True)
    against = paired.paired_tests(runs, best, problem)
    # Any pair could have been the winner and this rival.
    pairs = math.comb(cells["optimizer"].n_unique(), 2) * cells["group"].n_unique()
    behind = paired.shown_lead(paired.after_choice(pl.col("p_value") * pairs)) < 0

    def keyed(table: pl.DataFrame, value: pl.Expr) -> dict[tuple[Any, ...], Any]:
        return {row[:-1]: row[-1] for row in table.select(*by, value.alias("found")).rows()}

    beaten, shown = keyed(against, behind), keyed(tests, pl.col("shown"))
    winner_of = {row[1:]: row[0] for row in winners.select(by).rows()}

    def is_bold(name: str, *case: Any) -> bool:
        if (winner := winner_of.get(case)) in (None, name):
            return winner == name
        if winner == baseline:
            return bool(shown.get((name, *case), -1) >= 0)
        if name == baseline:
            return bool(shown.get((winner, *case), 1) <= 0)
        return not beaten.get((name, *case), True)

    return cells.with_columns(bold=pl.Series([is_bold(*row) for row in cells.select(by).rows()]))


def _heading(text: str) -> str:
    return r"\shortstack{" + r"\\".join(map(tex_text, text.split(", "))) + r"\strut}"


def _cell(row: dict[str, Any]) -> str:
    """A mean over the runs that are left would flatter, so a cell with a loss gives that count."""
    if row["lost"]:
        text, interval = f"no value in {row['lost']:,} of {row['runs']:,}", ""
    elif row["mean_low"] is None:
        text, interval = number_text(row["mean"], 4), ""
    else:
        # Enough digits for the ends to differ.
        width = row["mean_high"] - row["mean_low"]
        digits = min(max(math.ceil(math.log10(abs(row["mean"]) / width + 1)) + 1, 3), 8)
        text, low, high = (number_text(row[n], digits) for n in ("mean", "mean_low", "mean_high"))
        interval = rf" {{\footnotesize {tex_text(f'[{low}, {high}]')}}}"
    return (rf"\textbf{{\boldmath {tex_text(text)}}}" if row["bold"] else tex_text(text)) + interval
