"""What `optsweep run` prints and draws. It follows from what the sweep varies."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optsweep.cli import folder
from optsweep.cli.output import show, show_json, show_table
from optsweep.cli.views import figure_text, show_summary
from optsweep.client import Client
from optsweep.terminal import tally
from optsweep_core.analysis.labels import SYMBOLS, counted, level_text, percent
from optsweep_core.domain.replies import Summary, Sweep

STUDY_AXES = ("condition_number", "n_samples")
# Past this many levels, a table of rates is wider than a terminal, and the figure must do.
MOST_LEVELS = 8
MOST_LINES = 24


@dataclass(frozen=True)
class View:
    summary: str
    by: tuple[str, ...] | None = None

    @property
    def name(self) -> str:
        factor = f"-by-{self.by[-1]}".replace("_", "-") if self.by and self.by[1:] else ""
        return self.summary + factor


def choose_views(sweep: Sweep) -> tuple[list[View], list[View]]:
    """The tables and the figures. A spec with a divergence threshold asks the study's question."""
    factors = [n for n in sweep.varied if n != "seed" and not n.startswith("optimizer")]
    axes = [name for name in STUDY_AXES if name in factors]
    rates = [name for name in factors if name in ("lr", "lr_scale")]
    cost, outcomes = View("cost"), View("outcomes", ("optimizer",))
    if sweep.spec.get("divergence_threshold"):
        divergence = [View("divergence", ("optimizer", name)) for name in axes or factors[:2]]
        divergence = divergence or [View("divergence")]
        return [cost, *divergence], [*divergence, View("final-loss"), View("oscillation"), cost]

    others = [name for name in factors if name not in rates]
    split = list(dict.fromkeys([*rates[:1], *axes[:1], *others]))[:2]
    divergence = [View("divergence", ("optimizer", name)) for name in split]
    tuning = [View("best-lr")] if rates else []
    figures = [View("convergence"), outcomes, View("final-loss"), cost, *tuning]
    figures += [View("stability-map")] if rates and others else []
    figures += [View("profile")] if others and "optimizer" in sweep.varied else []
    figures += [View("scaling")] if "condition_number" in factors else []
    return [outcomes, cost, View("final-loss"), *(divergence or [View("divergence")])], figures


def present(client: Client, sweep: Sweep, out: Path | None, *, as_json: bool) -> None:
    tables, figures = choose_views(sweep) if sweep.counts.done else ([], [])
    found = {view.name: client.findings(sweep, view.summary, by=view.by) for view in tables}
    if not as_json:
        show()
        show(f"Sweep {sweep.id}, {sweep.name}: {counted(sweep.total, 'run')}, {tally(sweep)}")
        _show_findings(list(found.values()))
    files = {"runs.csv": client.export(sweep)}
    for view in figures:
        files[f"{view.name}.png"] = client.figure(sweep, view.summary, by=view.by).content
    written = folder.write(out, sweep, files)
    if as_json:
        show_json({"sweep": sweep, "summaries": found, "out": written, "files": list(files)})
    else:
        show()
        show(f"Wrote {written}/: {', '.join(files)}")


def _show_findings(summaries: list[Summary]) -> None:
    for summary in summaries:
        if summary.name == "divergence":
            _show_rates(summary)
        elif summary.name == "cost":
            _show_cost(summary)
        elif len(summary.rows) <= MOST_LINES:
            _heading(summary.name.replace("-", " ").capitalize())
            show_summary(summary, notes=False)
    if notes := dict.fromkeys(note for summary in summaries for note in summary.notes):
        show()
        for note in notes:
            show(note, "dim")
    for rates in [summary for summary in summaries if summary.name == "divergence"][:1]:
        if not any(row["disputed"] for row in rates.rows):
            show("The growth rule and the threshold rule dispute no run.", "dim")


def _heading(text: str) -> None:
    show()
    show(text, "bold")


def _show_cost(cost: Summary) -> None:
    """The study's table. Each time carries its basis."""
    by = [name for name in cost.by if name != "seconds_basis"]
    rows: list[dict[str, Any]] = cost.rows
    _heading("Divergence and mean cost of a run")
    show_table(
        [*by, "diverged", "rate", "evaluations", "data passes", "seconds"],
        [
            [
                *(row[name] for name in by),
                f"{row['diverged']:,}/{row['runs']:,}",
                percent(row["divergence_rate"]),
                figure_text(row["mean_gradient_evaluations"]),
                figure_text(row["mean_data_passes"]),
                f"{figure_text(row['mean_seconds'])} {row['seconds_basis'] or ''}",
            ]
            for row in rows
        ],
        numbers=range(len(by), len(by) + 5),
    )


def _show_rates(rates: Summary) -> None:
    """A row for each optimizer, and a column for each level of the other factor."""
    rows: list[dict[str, Any]] = rates.rows
    if len(rates.by) != 2 or not any(row["diverged"] for row in rows):
        return
    factor = rates.by[1]
    levels = sorted({row[factor] for row in rows}, key=lambda level: (level is not None, level))
    if len(levels) > MOST_LEVELS:
        return
    cells: dict[str, dict[Any, str]] = {}
    for row in rows:
        text = f"{percent(row['divergence_rate'])} ({row['diverged']:,}/{row['runs']:,})"
        cells.setdefault(row["optimizer"], {})[row[factor]] = text
    symbol = SYMBOLS.get(factor, factor)
    _heading(f"Divergence rate by optimizer and {factor}")
    show_table(
        ["optimizer", *(f"{symbol} = {level_text(factor, level)}" for level in levels)],
        [[name, *map(by_level.get, levels)] for name, by_level in cells.items()],
        numbers=range(1, len(levels) + 1),
    )
