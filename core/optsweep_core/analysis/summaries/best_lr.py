"""Each optimizer at its best rate on each problem, and the range of rates that work."""

from functools import partial

import numpy as np
import polars as pl

from optsweep_core.analysis.fairness import caveats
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
from optsweep_core.analysis.grouping import grouped, numbered, ordered, parts
from optsweep_core.analysis.query import RATE, Finding, Query, SummaryKind
from optsweep_core.analysis.tuning import (
    CHOSEN_ON_VALIDATION,
    RESULTS,
    at_edge,
    best_rates,
    load_for_tuning,
    rates_tried,
)
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.text.labels import counted, folded, group_text, listed, sentences


def _find(query: Query) -> Finding:
    if set(RATE) & set(query.groups()):
        raise Invalid("best-lr searches the rates", field="by", fix="Leave out lr and lr_scale")
    problem = [name for name in query.factors if name not in RATE]
    by = list(dict.fromkeys(["optimizer", *query.groups(*problem)]))
    further = query.source.metric_names
    runs = load_for_tuning(query, *by, *further)
    rates = rates_tried(runs, by, query.source.controls.tolerance)
    groups = grouped(rates, by, rates=pl.len(), working_rates=pl.sum("works"))
    winners = _winners(numbered(rates, groups, by))
    table = groups.with_row_index("group").join(winners, "group", "left", maintain_order="left")
    table = table.drop("group", *RATE)
    chosen = numbered(runs, groups, by).join(winners, ["group", *RATE], "semi", nulls_equal=True)
    if further:
        medians = chosen.group_by("group").agg(pl.col(further).median())
        table = (
            table.with_row_index("group")
            .join(medians, "group", "left", maintain_order="left")
            .drop("group")
        )

    query.notes.append(
        "A rate works if each of its runs closed at least half the gap. The best is stable on "
        "every seed, and comes nearest the tolerance, or reaches it in the fewest passes. "
        "Values are medians."
    )
    if rates["held_out"].count():
        query.notes.append(CHOSEN_ON_VALIDATION)
    elif runs["optimal_loss"].has_nulls():
        query.notes.append(
            "With no known optimum, the best has the lowest loss, and the gap is that to the "
            "lowest loss of any run. A network's gap starts at the loss of the best constant."
        )
    if pooled := [name for name in problem if name not in by]:
        query.notes.append(f"One rate must serve every {', '.join(pooled)}.")
    verdict = sentences(_verdict(table), *caveats(query, chosen))
    return Finding(by, table, partial(_draw, table=table, by=by), verdict)


def _winners(rates: pl.DataFrame) -> pl.DataFrame:
    """Each group's best rate, if it has one, with the unbroken range of working rates about it."""
    step, group = pl.col("step"), ["group"]
    rates = rates.sort("group", "step", *RATE).with_columns(
        stretch=pl.struct("group", "works").rle_id()
    )
    low, high = (pl.when("works").then(end.over("stretch")) for end in (step.min(), step.max()))
    ranked = rates.with_columns(
        lowest_working_lr=low,
        highest_working_lr=high,
        width_decades=(high / low).log10(),
        at_edge=at_edge(group),
    )
    return (
        best_rates(ranked, group)
        .filter("stable")
        .select(
            "group",
            *RATE,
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
    remarks = []
    if none := table.filter(working_rates=0).height:
        unstable = table["best_lr"].null_count()
        causes = {"divergence": unstable, "too little progress": none - unstable}
        why = listed(f"{count:,} for {cause}" for cause, count in causes.items() if count)
        remarks.append(f"No rate works in {none:,} of {cases}: {why}.")
    if edges := table["at_edge"].sum():
        remarks.append(
            f"The best rate lies at the grid's edge in {edges:,} of {cases}: "
            "a better one may lie beyond."
        )
    if (table["rates"] == 1).all():
        remarks.append("Only one rate was tried: vary lr or lr_scale to search.")
    return " ".join(remarks) or "Every best rate lies inside the grid."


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
    left, right = span(logs(table.select("best_lr", "^.*_working_lr$").to_numpy()))
    # A strip on the right holds the problems on which no rate is stable.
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


BEST_LR = SummaryKind(
    "best-lr",
    "Best learning rate",
    "Each optimizer's best rate on each problem, the range that works, and a flag at the edge.",
    _find,
)
