"""Each optimizer at its best rate on each problem, and the range of rates that work."""

from functools import partial

import numpy as np
import polars as pl

from optsweep_core.analysis.figures.axes import (
    add_strip,
    in_strip,
    level_axis,
    log_axis,
    logs,
    span,
)
from optsweep_core.analysis.figures.canvas import MOST_VECTOR_MARKS, Canvas
from optsweep_core.analysis.figures.rows import MOST_ROWS, row_labels
from optsweep_core.analysis.figures.styles import Look
from optsweep_core.analysis.grouping import grouped, numbered, ordered, parts, within
from optsweep_core.analysis.labels import counted, folded, group_text
from optsweep_core.analysis.query import RATE, Finding, Kind, Query
from optsweep_core.analysis.tuning import COLUMNS, RESULTS, best_rates, rates_tried
from optsweep_core.domain.errors import Invalid


def _find(query: Query) -> Finding:
    if set(RATE) & set(query.groups()):
        raise Invalid("best-lr searches the rates", field="by", fix="Leave out lr and lr_scale")
    problem = [name for name in query.factors if name not in RATE]
    by = list(dict.fromkeys(["optimizer", *query.groups(*problem)]))
    rates = rates_tried(query.load(*by, *COLUMNS), by)
    groups = grouped(rates, by, rates=pl.len(), working_rates=pl.sum("works"))
    table = groups.with_row_index("group").join(
        _winners(numbered(rates, groups, by)), on="group", how="left", maintain_order="left"
    )
    table = table.drop("group")

    query.notes.append(
        "A rate works if none of its runs diverged. The best has the most converged runs, then the "
        "fewest passes to tolerance, then the smallest gap. Values are medians."
    )
    if pooled := [name for name in problem if name not in by]:
        query.notes.append(f"One rate must serve every {', '.join(pooled)}.")
    return Finding(by, table, partial(_draw, table=table, by=by), _verdict(table))


def _winners(rates: pl.DataFrame) -> pl.DataFrame:
    """Each group's best rate, if it has one, with the unbroken range of working rates about it."""
    step, group = pl.col("step"), ["group"]
    rates = rates.sort("group", "step", *RATE).with_columns(
        stretch=pl.struct("group", "works").rle_id()
    )
    low, high = step.min().over("stretch"), step.max().over("stretch")
    ends = within(step.min(), group), within(step.max(), group)
    ranked = rates.with_columns(
        lowest_working_lr=low,
        highest_working_lr=high,
        width_decades=(high / low).log10(),
        at_edge=pl.when(ends[0] < ends[1]).then((step == ends[0]) | (step == ends[1])),
    )
    return (
        best_rates(ranked, group)
        .filter("works")
        .select(
            "group",
            step.alias("best_lr"),
            pl.col("lr_scale").alias("best_lr_scale"),
            "at_edge",
            "lowest_working_lr",
            "highest_working_lr",
            "width_decades",
            "runs",
            "converged",
            *RESULTS,
        )
    )


def _verdict(table: pl.DataFrame) -> str:
    cases = counted(table.height, "case")
    sentences = []
    if none := table["best_lr"].null_count():
        sentences.append(f"No rate works in {none:,} of {cases}.")
    if edges := table["at_edge"].sum():
        sentences.append(
            f"The best rate lies at the grid's edge in {edges:,} of {cases}: "
            "a better one may lie beyond."
        )
    if (table["rates"] == 1).all():
        sentences.append("Only one rate was tried: vary lr or lr_scale to search.")
    return " ".join(sentences) or "Every best rate lies inside the grid."


def _draw(canvas: Canvas, table: pl.DataFrame, by: list[str]) -> None:
    """A panel for each optimizer and a row for each problem. One problem takes one panel."""
    facets, along = (by[:1], by[1:]) if by[1:] else ([], by)
    problems = ordered(table.select(along).unique(), along)
    table = numbered(table, problems, along)
    count = table.n_unique(facets) if facets else 1
    bands = -(-count // 4)
    columns = -(-count // bands)
    labelled = problems.height * bands <= 1.5 * MOST_ROWS
    height = 0.14 * problems.height + 0.85 if labelled else 2.2
    left, right = span(logs(table.select("lowest_working_lr", "highest_working_lr").to_numpy()))
    # A strip on the right holds the problems on which nothing works.
    strip = in_strip(left, right)
    panels = canvas.grid(count, columns, height)
    for place, (group, rows) in enumerate(parts(table, facets)):
        panel = panels[place]
        log_axis(panel, "x", (left, right), most=8 if columns == 1 else 3)
        if table["best_lr"].is_null().all():
            panel.set_xticks([])
        if table["best_lr"].has_nulls():
            add_strip(panel, "x")
        panel.set_title(folded(group_text(group), 80 // columns) if facets else "")
        panel.set_xlabel("Learning rate" if place >= count - columns else "")
        panel.set_yticks([])
        if place % columns == 0 and labelled:
            level_axis(panel, "y", row_labels(problems, along), problems.height)
            panel.tick_params(axis="y", length=0, labelsize=6.5)
        elif place % columns == 0:
            panel.set_ylabel(f"{problems.height:,} problems, in table order")
        panel.set_ylim(problems.height - 0.3, -0.7)
        for optimizer, own in parts(rows, ["optimizer"]):
            colour = canvas.optimizer(optimizer["optimizer"]).colour
            y, best = own["group"].to_numpy(), logs(own["best_lr"])
            look: Look = {"rasterized": table.height > MOST_VECTOR_MARKS, "alpha": 0.3}
            low, high = logs(own["lowest_working_lr"]), logs(own["highest_working_lr"])
            gaps = np.full(len(y), np.nan)
            ranges = np.c_[low, high, gaps].ravel(), np.c_[y, y, gaps].ravel()
            panel.plot(
                *ranges, color=colour, lw=3 if labelled else 0.5, solid_capstyle="butt", **look
            )
            look |= {"alpha": 1, "ms": 4.5 if labelled else 1.5, "mew": 1 if labelled else 0.4}
            edge, none = own["at_edge"].fill_null(False).to_numpy(), np.isnan(best)
            panel.plot(best[~edge], y[~edge], "o", color=colour, **look)
            panel.plot(best[edge], y[edge], "o", color=colour, mfc="white", **look)
            panel.plot(np.full(none.sum(), strip), y[none], "x", color=colour, **look)
    canvas.explain(
        "A point is the best rate, hollow at the grid's edge, and its band the range that works. "
        "× marks a problem on which a run diverged at every rate."
    )


BEST_LR = Kind(
    "best-lr",
    "Best learning rate",
    "Each optimizer's best rate on each problem, the range that works, and a flag at the edge.",
    _find,
)
