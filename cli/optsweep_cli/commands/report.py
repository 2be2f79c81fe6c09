"""What `optsweep run` prints and draws. It follows from what the sweep varies."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optsweep.client import Client
from optsweep.terminal import tally
from optsweep_cli.commands import folder
from optsweep_cli.commands.answers import show_answer
from optsweep_cli.commands.output import show, show_json, show_table
from optsweep_core.domain.service.replies import Summary, Sweep
from optsweep_core.domain.specs.factors import FACTORS, RECIPE_FACTORS, STEP_FACTORS, UNLIKE_LOSSES
from optsweep_core.domain.text.cells import measure_text
from optsweep_core.domain.text.labels import SYMBOLS, counted, level_text, percent

STUDY_AXES = ("condition_number", "n_samples")
# A larger table does not fit a terminal, and is left to `optsweep summary`.
MOST_COLUMNS, MOST_LINES = 5, 30

Row = dict[str, Any]


@dataclass(frozen=True)
class SummaryRequest:
    summary: str
    by: tuple[str, ...] | None = None

    @property
    def name(self) -> str:
        factor = f"-by-{self.by[1]}".replace("_", "-") if self.by and self.by[1:] else ""
        return self.summary + factor


ANSWERS = {
    "critical_lr": [SummaryRequest("critical-lr")],
    "tune": [SummaryRequest("tuning"), SummaryRequest("compare")],
}


def choose_views(sweep: Sweep) -> tuple[list[SummaryRequest], list[SummaryRequest]]:
    """The tables and the figures. A spec with a divergence threshold asks the study's question."""
    if answers := ANSWERS.get(sweep.search):
        answers = answers if sweep.spec["optimizer"][1:] else answers[:1]
        return answers, answers + [SummaryRequest("convergence")] * (sweep.search == "tune")
    factors = [name for name in sweep.varied if _is_swept(name, sweep.spec)]
    axes = [name for name in STUDY_AXES if name in factors]
    rates = [name for name in factors if name in ("lr", "lr_scale")]
    others = [name for name in (*axes, *factors) if name not in rates]
    cost, outcomes = SummaryRequest("cost"), SummaryRequest("outcomes", ("optimizer",))

    def split(summary: str, names: list[str]) -> list[SummaryRequest]:
        views = [SummaryRequest(summary, ("optimizer", name)) for name in dict.fromkeys(names)]
        return views[:2] or [SummaryRequest(summary, ("optimizer",))]

    if sweep.spec.get("divergence_threshold"):
        divergence = split("divergence", axes or factors)
        return [cost, *divergence], [
            *divergence,
            SummaryRequest("final-loss"),
            SummaryRequest("oscillation"),
            cost,
        ]

    # Rivals are compared at their best rates. One optimizer alone is shown at each of its rates.
    shown = others if "optimizer" in sweep.varied else others + rates
    apart = (name for name in (*UNLIKE_LOSSES, "passes", *RECIPE_FACTORS) if name in factors)
    loss = SummaryRequest("final-loss", tuple(dict.fromkeys(["optimizer", *shown[:1], *apart])))
    divergence = split("divergence", rates[:1] + others)
    figures = [SummaryRequest("convergence"), outcomes, divergence[0], loss, cost]
    figures += [SummaryRequest("best-lr")] if rates else []
    figures += [SummaryRequest("stability-map")] if rates and others else []
    figures += [SummaryRequest("profile")] if others and "optimizer" in sweep.varied else []
    scaling = [SummaryRequest("scaling")] if "condition_number" in factors else []
    is_sharp = any(name.endswith("sharpness") for name in sweep.spec.get("record", []))
    further = scaling + [SummaryRequest("sharpness")] * is_sharp
    return [outcomes, loss, cost, *divergence, *further], figures + further


def _is_swept(factor: str, spec: dict[str, Any]) -> bool:
    """A rate that only differs between optimizers is part of the optimizer, and no axis."""
    if factor in STEP_FACTORS:
        entries = [spec, *(entry for entry in spec["optimizer"] if isinstance(entry, dict))]
        return any(isinstance(entry.get(factor), list | dict) for entry in entries)
    return factor in FACTORS and factor not in ("seed", "optimizer")


def present(client: Client, sweep: Sweep, out: Path | None, *, as_json: bool) -> None:
    tables, figures = choose_views(sweep) if sweep.counts.done else ([], [])
    found = {view.name: client.findings(sweep, view.summary, by=view.by) for view in tables}
    files = {"runs.csv": client.export(sweep)}
    for view in figures:
        figure = client.figure(sweep, view.summary, by=view.by)
        files[f"{view.name}.png"] = figure.content
    # The files come first, since a pipe such as `| head` ends the command at any print.
    written = folder.write(out, sweep, files)
    if as_json:
        show_json({"sweep": sweep, "summaries": found, "out": written, "files": list(files)})
    else:
        _heading(f"Sweep {sweep.id}, {sweep.name}: {counted(sweep.total, 'run')}, {tally(sweep)}")
        if sweep.search in ANSWERS:
            for summary in found.values():
                show_answer(summary)
        else:
            _show_findings(list(found.values()))
        show(f"\nWrote {written}/: {', '.join(files)}")


def _show_findings(summaries: list[Summary]) -> None:
    def rate(row: Row) -> str:
        return f"{percent(row['divergence_rate'])} ({row['diverged']:,}/{row['runs']:,})"

    disputed, verdicts = None, set[str]()
    for summary in summaries:
        rows: list[Row] = summary.rows
        if summary.name == "cost":
            _show_cost(rows, [name for name in summary.by if name != "seconds_basis"])
        elif summary.name == "outcomes":
            _show_crossed("All runs", rows, "outcome", lambda row: f"{row['count']:,}")
        elif summary.name == "final-loss":
            _show_losses(summary)
        elif summary.name == "sharpness":
            if summary.verdict:
                _heading("Sharpness")
        elif summary.name == "scaling":
            if any(row["exponent"] is not None for row in rows):
                _heading("Cost against κ")
            else:
                continue
        else:
            disputed = any(row["disputed"] for row in rows)
            if summary.by[1:] and any(row["diverged"] for row in rows):
                _show_crossed("Divergence rate", rows, summary.by[1], rate)
        # The caveats of one verdict often stand in the next one too.
        said = [line for line in re.split(r"(?<=\.) (?=[A-Z])", summary.verdict or "") if line]
        if new := [line for line in said if line not in verdicts]:
            show("\n".join(new))
        verdicts.update(said)
    notes = list(dict.fromkeys(note for summary in summaries for note in summary.notes))
    if disputed is False:
        notes.append("The growth rule and the threshold rule dispute no run.")
    show("\n".join(["", *notes]), "dim")


def _heading(text: str) -> None:
    show(f"\n{text}", "bold")


def _show_cost(rows: list[Row], by: list[str]) -> None:
    """The study's table. Each time carries its basis."""
    tuned = "best_lr" in rows[0]
    _heading(f"Divergence and mean cost of a run{', at the best rates' if tuned else ''}")
    show_table(
        [*by, "diverged", "share", "evaluations", "passes", "seconds"],
        [
            [
                *(row[name] for name in by),
                f"{row['diverged']:,}/{row['runs']:,}",
                percent(row["divergence_rate"]),
                measure_text(row["mean_gradient_evaluations"]),
                measure_text(row["mean_data_passes"]),
                f"{measure_text(row['mean_seconds'])} {row['seconds_basis'] or ''}",
            ]
            for row in rows
        ],
        numbers=range(len(by), len(by) + 5),
    )


def _show_losses(summary: Summary) -> None:
    """A loss means little without the rate and the work that gave it."""
    rows: list[Row] = summary.rows
    tuned = "best_lr" in rows[0]

    def median(row: Row) -> str:
        return "diverged" if row["overall_median"] is None else measure_text(row["overall_median"])

    def rate(row: Row) -> list[str]:
        return (
            ["several" if row["best_lr"] is None else measure_text(row["best_lr"])] if tuned else []
        )

    measured = str(rows[0].get("metric", "final_loss"))
    _heading(f"Median {measured.replace('_', ' ')}{', at the best rates' if tuned else ''}")
    if len(rows) > MOST_LINES:
        show(f"`optsweep summary SWEEP final-loss` lists its {len(rows):,} rows.", "dim")
        return
    headers = [SYMBOLS.get(name, name) for name in summary.by]
    headers += ["best lr"] * tuned + ["passes", "diverged", "loss"]
    lines = [
        [
            *(level_text(name, row[name]) for name in summary.by),
            *rate(row),
            measure_text(row["mean_data_passes"]),
            f"{row['diverged']:,}/{row['runs']:,}",
            median(row),
        ]
        for row in rows
    ]
    keys = len(summary.by)
    show_table(headers, lines, numbers=range(keys, len(headers)), keys=keys)


def _show_crossed(title: str, rows: list[Row], factor: str, cell: Callable[[Row], str]) -> None:
    """A line for each optimizer and a column for each level, or the reverse if that fits better."""
    lines = list(dict.fromkeys(row["optimizer"] for row in rows))
    symbol = SYMBOLS.get(factor, factor)
    levels = list(dict.fromkeys(row[factor] for row in rows))
    if numeric := not any(isinstance(level, str | bool) for level in levels):
        levels.sort(key=lambda level: -1 if level is None else level)
    cells = {(row["optimizer"], row[factor]): cell(row) for row in rows}
    names = [level_text(factor, level) for level in levels]
    grid = [[cells.get((line, level)) for level in levels] for line in lines]
    if len(levels) <= MOST_COLUMNS:
        prefix = f"{symbol} = " if numeric or isinstance(levels[0], bool) else ""
        headers = ["optimizer", *(prefix + name for name in names)]
    elif len(lines) <= MOST_COLUMNS and len(levels) <= MOST_LINES:
        headers, lines, grid = [symbol, *lines], names, list(map(list, zip(*grid, strict=True)))
    else:
        return None
    _heading(f"{title} by optimizer and {symbol}")
    body = [[line, *row] for line, row in zip(lines, grid, strict=True)]
    return show_table(headers, body, numbers=range(1, len(headers)))
