"""What `optsweep run` prints of a search: its answer, in the columns that fit a terminal."""

from optsweep_cli.commands.output import show
from optsweep_cli.commands.views import show_summary
from optsweep_core.domain.service.replies import Summary

SHOWN = {
    "critical-lr": ("critical_lr", "stability_limit", "edge"),
    "tuning": ("setting", "value"),
    "compare": ("result", "difference", "wins", "losses", "p_adjusted"),
}
TITLES = {
    "critical-lr": "Critical rates",
    "tuning": "The winner of each search",
    "compare": "The winners on fresh seeds",
}
MOST_LINES = 60


def show_answer(summary: Summary) -> None:
    rows = [row for row in summary.rows if row.get("winner", True)]
    wanted = SHOWN.get(summary.name)
    columns = [c for c in summary.columns if c.kind == "factor" or not wanted or c.name in wanted]
    show(f"\n{TITLES.get(summary.name, summary.name)}", "bold")
    if len(rows) > MOST_LINES:
        show(f"`optsweep summary SWEEP {summary.name}` lists its {len(rows):,} rows.", "dim")
        rows = []
    show_summary(summary.model_copy(update={"rows": rows, "columns": columns}))
