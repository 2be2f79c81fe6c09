"""Each optimizer at its best rate on each problem, and the range of rates that work."""

from functools import partial

import numpy as np
import polars as pl
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes

from optsweep_core.analysis.fairness import caveats
from optsweep_core.analysis.figures.axes import (
    add_strip,
    in_strip,
    log_axis,
    logs,
    span,
)
from optsweep_core.analysis.figures.canvas import Canvas, Crowded
from optsweep_core.analysis.figures.rows import (
    MOST_ROWS,
    fitted_labels,
    label_rows,
    row_labels,
    rows_height,
)
from optsweep_core.analysis.figures.styles import RULE, Look, Style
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
from optsweep_core.domain.specs.factors import STEP_FACTORS
from optsweep_core.domain.text.labels import counted, folded, group_text, listed, sentences

MOST_PROBLEM_PANELS = 12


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
    """Rivals always share a panel: one for each problem, or if those are many, one for all."""
    settings = [name for name in by if name in STEP_FACTORS or name.startswith("optimizer")]
    problem = [name for name in by if name not in settings]
    # A setting that each optimizer has only one of tells no rivals apart.
    rival = [
        "optimizer",
        *(
            n
            for n in settings[1:]
            if table.n_unique(["optimizer", n]) > table.n_unique(["optimizer"])
        ),
    ]
    rivals, problems = (
        ordered(table.select(names).unique(), names) for names in (rival, problem or rival[:1])
    )
    ends = span(logs(table.select("best_lr", "^.*_working_lr$").to_numpy()))
    count = problems.height if problem else 1
    if count <= MOST_PROBLEM_PANELS and rivals.height <= MOST_ROWS // 2:
        texts = fitted_labels(canvas, row_labels(rivals, rival))
        columns = -(-count // -(-count // canvas.across(3)))
        panels = canvas.grid(count, columns, rows_height(texts) + 0.3 * bool(problem))
        table = ordered(numbered(table, rivals, rival), problem)
        for place, (group, rows) in enumerate(parts(table, problem)):
            label_rows(panel := panels[place], texts, is_first=not place % columns)
            panel.set_title(
                folded(group_text(group), canvas.characters(62) // columns) if problem else ""
            )
            panel.set_xlabel("Learning rate" if place >= count - columns else "")
            for (name,), own in rows.partition_by("optimizer", as_dict=True).items():
                _draw_rates(panel, own, own["group"].to_numpy(), canvas.optimizer(name), ends)
    else:
        styles, table = canvas.styles(table, rival), numbered(table, problems, problem)
        if count > 2 * MOST_ROWS:
            raise Crowded(count, "problems", 2 * MOST_ROWS)
        texts = fitted_labels(canvas, row_labels(problems, problem))
        panels = canvas.grid(1, 1, max(rows_height(texts), 0.07 * len(styles) * count))
        label_rows(panel := panels[0], texts, is_first=True)
        panel.set_xlabel("Learning rate")
        panel.hlines(
            np.arange(1, count) - 0.5, 0, 1, RULE, lw=0.5, transform=panel.get_yaxis_transform()
        )
        for group, own in parts(table, rival):
            label = group_text(group)
            y = own["group"].to_numpy() + 0.8 * (
                (list(styles).index(label) + 0.5) / len(styles) - 0.5
            )
            canvas.name(label, _draw_rates(panel, own, y, styles[label], ends))
    for panel in panels:
        log_axis(panel, "x", ends, most=8 if len(panels) == 1 and canvas.across(2) > 1 else 4)
        if table["best_lr"].is_null().all():
            panel.set_xticks([])
        if table["best_lr"].has_nulls():
            add_strip(panel, "x")
    canvas.explain(
        "A point is the best rate, hollow at the grid's edge, and its band the range that works. "
        "× marks a problem on which a run diverged at every rate."
    )


def _draw_rates(
    panel: Axes, rows: pl.DataFrame, y: np.ndarray, style: Style, ends: tuple[float, float]
) -> Artist:
    """A strip on the right holds the problems on which no rate is stable."""
    best, low, high = (logs(rows[f"{n}_lr"]) for n in ("best", "lowest_working", "highest_working"))
    panel.hlines(y, low, high, style.colour, lw=3, alpha=0.3)
    edge, none = rows["at_edge"].fill_null(False).to_numpy(), np.isnan(best)
    look: Look = {"color": style.colour, "ms": 4, "mew": 1}
    panel.plot(best[edge], y[edge], style.marker, mfc="white", **look)
    panel.plot(np.full(none.sum(), in_strip(*ends)), y[none], "x", **look)
    return panel.plot(best[~edge], y[~edge], style.marker, **look)[0]


BEST_LR = SummaryKind(
    "best-lr",
    "Best learning rate",
    "Each optimizer's best rate on each problem, the range that works, and a flag at the edge.",
    _find,
)
