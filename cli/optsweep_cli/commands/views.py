"""Sweeps, plans, summaries and data sets, as a person reads them."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from optsweep.client import Client
from optsweep.specs import SpecText
from optsweep.terminal import tally
from optsweep_cli.commands.output import moment_text, remark, show, show_fields, show_table
from optsweep_core.domain.components import ComponentInfo, ModelInfo, OptimizerInfo
from optsweep_core.domain.runs.records import Run
from optsweep_core.domain.service.datasets import Dataset, Preview
from optsweep_core.domain.service.replies import Summary, Sweep
from optsweep_core.domain.specs.factors import FACTORS
from optsweep_core.domain.text.cells import format_cell, measure_text
from optsweep_core.domain.text.labels import SYMBOLS, counted, level_text, listed
from optsweep_core.domain.values import value_text

FAILURES_READ, FAILURES_SHOWN, COLUMNS_SHOWN = 100, 3, 20


def show_sweep(sweep: Sweep) -> None:
    seconds = sweep.finished_at and (sweep.finished_at - sweep.created_at).total_seconds()
    show_fields(
        {
            "Sweep": f"{sweep.id}, {sweep.name}",
            "State": f"{sweep.state}, imported" if sweep.imported else sweep.state,
            "Runs": f"{sweep.total:,}: {tally(sweep)}",
            "Varies": ", ".join(sweep.varied),
            "Owner": sweep.owner,
            "Created": moment_text(sweep.created_at),
            "Ended": seconds and f"{moment_text(sweep.finished_at)}, after {seconds:,.1f} s",
            "Blocked": sweep.blocked,
        }
    )


def remark_if_blocked(sweep: Sweep, server: str | None) -> None:
    if sweep.blocked:
        needs_workers = not server and sweep.waits_for == "worker"
        advice = " `optsweep serve` on this data folder starts workers." * needs_workers
        remark(sweep.blocked + advice, label="Waiting:")


def remark_failures(client: Client, sweep: Sweep) -> None:
    """The commonest errors, each in full."""
    if not sweep.counts.failed:
        return
    failed = client.first_runs(sweep, FAILURES_READ, state="failed")
    remark(f"{counted(sweep.counts.failed, 'run')} of {sweep.total:,}.", label="Failed:")
    for error, _ in Counter(run.error for run in failed).most_common(FAILURES_SHOWN):
        run = next(run for run in failed if run.error == error)
        remark(str(error).rstrip(), label=f"Run {run.id}, {run.optimizer}:", style="red")


def show_summary(summary: Summary) -> None:
    """A column with no value at all is left out."""
    rows = summary.rows
    columns = [
        column
        for column in summary.columns
        if column.kind == "factor" or any(row[column.name] is not None for row in rows)
    ]
    cells = [[format_cell(column, row) for column in columns] for row in rows]
    if rows:
        show_table(
            [SYMBOLS.get(column.name) or column.name.replace("_", " ") for column in columns],
            cells,
            numbers=(place for place, column in enumerate(columns) if column.align == "right"),
            keys=sum(column.kind == "factor" for column in columns) or 1,
        )
    if summary.verdict:
        show(summary.verdict, "bold")
    for note in summary.notes:
        show(note, "dim")
    if any(cell.interval for row in cells for cell in row):
        show("Brackets hold 95% intervals over seeds.", "dim")


def upload_data(client: Client, spec: SpecText, options: Mapping[str, Any]) -> SpecText:
    """Upload the spec's local files, and say what became of each."""

    def upload(file: Path, own: dict[str, Any]) -> str:
        dataset = client.upload(file, **own)
        shape = f"{dataset.n_samples:,} × {dataset.n_features:,}, predicting {dataset.target}"
        remark(f"{file} is stored as {dataset.name!r}: {shape}.", label="Data:", style="bold")
        for line in _changes(dataset, COLUMNS_SHOWN):
            remark(line, label="-", style="")
        return dataset.name

    return spec.with_uploads(upload, options)


def show_dataset(dataset: Dataset) -> None:
    show_fields(
        {
            "Data set": f"{dataset.name} ({dataset.id})",
            "Shape": f"{dataset.n_samples:,} samples × {dataset.n_features:,} features",
            "Target": dataset.target
            + (f" ({dataset.n_classes} classes)" if dataset.looks_like_classes else ""),
            "Classes": listed(dataset.class_names, COLUMNS_SHOWN),
            "Sparse": dataset.n_entries and f"{dataset.n_entries:,} entries",
            "Features": listed(dataset.features, COLUMNS_SHOWN),
            "Rank": dataset.rank
            and f"{dataset.rank:,} of {dataset.n_features + 1:,}, with the intercept",
            "Measured κ": dataset.rank and measure_text(dataset.measured_condition_number),
            "L": measure_text(dataset.smoothness),
            "Owner": f"{dataset.owner}, {moment_text(dataset.created_at)}",
        }
    )
    for line in _changes(dataset, len(dataset.report.columns)):
        show(f"- {line}")


def show_preview(preview: Preview) -> None:
    rows = [
        [
            one.name,
            one.type,
            ", ".join("gap" if v is None else value_text(v) for v in one.values[:5]),
        ]
        for one in preview.columns
    ]
    show_table(["column", "type", "first values"], rows)
    for note in (
        *preview.notes,
        *(f"Column {c.name!r}: {c.note}" for c in preview.columns if c.note),
    ):
        show(f"- {note}")
    if len(rows) < preview.n_columns:
        show(f"- These are {len(rows):,} of its {preview.n_columns:,} columns.")


def _changes(dataset: Dataset, most_columns: int) -> list[str]:
    """All that was done to the file, beyond taking its numbers as they are."""
    report, lines = dataset.report, list(dataset.report.notes)
    changed = [column for column in report.columns if column.note or column.gaps]
    for column in changed[:most_columns]:
        role = column.role.replace("_", " ")
        details = filter(None, [column.note, column.gaps and counted(column.gaps, "gap")])
        text = "; ".join(str(detail).removesuffix(".") for detail in details)
        lines.append(f"Column {column.name!r} ({role}): {text}.")
    if more := changed[most_columns:]:
        lines.append(f"`optsweep datasets show` tells of {counted(len(more), 'more column')}.")
    if report.rows_left_out:
        rows = ", ".join(f"line {row.line} ({row.reason.rstrip('.')})" for row in report.rows[:5])
        rest = " and more, which --json lists" if report.rows_left_out > 5 else ""
        lines.append(f"{counted(report.rows_left_out, 'row')} left out: {rows}{rest}.")
    return lines


def show_runs(runs: list[Run], varied: list[str]) -> None:
    if not runs:
        return remark("No run matches the filters.")
    factors = ["phase"] * any(run.trial is not None for run in runs)
    factors += ["optimizer", *(name for name in varied if name in FACTORS and name != "optimizer")]
    rows = [
        [
            run.id,
            *(level_text(name, getattr(run, name)) for name in factors),
            run.outcome or run.state,
            *map(measure_text, (run.final_loss, run.relative_gap, run.data_passes)),
        ]
        for run in runs
    ]
    headers = [
        "id",
        *(SYMBOLS.get(n, n) for n in factors),
        "outcome",
        "final loss",
        "gap",
        "passes",
    ]
    numbers = (
        place for place, name in enumerate(headers) if name not in ("phase", "optimizer", "outcome")
    )
    return show_table(headers, rows, numbers=numbers)


def show_optimizers(known: list[OptimizerInfo]) -> None:
    rows = [[i.name, i.family, i.memory, i.cost_per_step, ", ".join(i.options)] for i in known]
    show_table(["name", "family", "memory", "cost per step", "options"], rows)


def show_optimizer(info: OptimizerInfo) -> None:
    show_fields(
        {
            info.name: info.description,
            "Family": info.family,
            "Memory": info.memory,
            "Cost per step": info.cost_per_step,
            "Mini-batches": info.batches,
            "Default lr": info.default_lr and f"{info.default_lr:g}, where theory gives no step",
            "Never reused": info.never_reused,
        }
    )
    _show_options(info)


def show_models(known: list[ModelInfo]) -> None:
    rows = [[info.name, info.description, ", ".join(info.options)] for info in known]
    show_table(["name", "what it is", "options"], rows)


def show_model(info: ModelInfo) -> None:
    data = "The sweep's" + (", with classes as targets" if info.classifier else "")
    show_fields(
        {
            "Model": info.name,
            "What it is": info.description,
            "Data": data if info.uses_data else "Its own, or none",
            "Never reused": info.never_reused,
        }
    )
    _show_options(info)


def _show_options(info: ComponentInfo) -> None:
    if info.options:
        show()
        rows = [
            [n, value_text(r.default), r.wanted(), r.description] for n, r in info.options.items()
        ]
        show_table(["option", "default", "takes", "meaning"], rows)
