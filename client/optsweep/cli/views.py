"""Sweeps, plans, summaries and data sets, as a person reads them."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from optsweep.cli.output import moment_text, remark, show, show_fields, show_table
from optsweep.client import Client
from optsweep.specs import SpecText
from optsweep.terminal import tally
from optsweep_core.analysis.labels import SYMBOLS, counted, level_text, listed, percent
from optsweep_core.domain.datasets import Dataset
from optsweep_core.domain.fields import Scalar, value_text
from optsweep_core.domain.optimizers import OptimizerInfo
from optsweep_core.domain.replies import Summary, Sweep
from optsweep_core.domain.runs import Run

FAILURES_READ, FAILURES_SHOWN, COLUMNS_SHOWN = 100, 3, 20


def figure_text(value: Scalar) -> str:
    """A measured value, to three digits."""
    if value is None or isinstance(value, bool | str):
        return "-" if value is None else str(value).lower() if isinstance(value, bool) else value
    if isinstance(value, int) or 1000 <= abs(value) < 1e5:
        return f"{value:,.0f}"
    return f"{value:.3g}"


def show_sweep(sweep: Sweep) -> None:
    seconds = sweep.finished_at and (sweep.finished_at - sweep.created_at).total_seconds()
    show_fields(
        {
            "Sweep": f"{sweep.id}, {sweep.name}",
            "State": sweep.state,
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
        advice = "" if server else " `optsweep serve` on this data folder starts workers."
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
    """An interval, or a time's basis, shares its estimate's cell. An empty column is left out."""
    if rows := summary.rows:
        joined = {f"{name}_{end}" for name in rows[0] for end in ("low", "high")}
        joined |= {"seconds_basis"} if "mean_seconds" in rows[0] else set()
        names = [
            name
            for name in rows[0]
            if name in summary.by or (name not in joined and any(r[name] is not None for r in rows))
        ]
        show_table(
            [SYMBOLS.get(name) or name.replace("_", " ") for name in names],
            [[_cell(row, name, summary.by) for name in names] for row in rows],
            numbers=(i for i, name in enumerate(names) if not isinstance(rows[0][name], str)),
            keys=sum(name in summary.by for name in names) or 1,
        )
    if summary.verdict:
        show(summary.verdict, "bold")
    bounded = any(n.endswith("_low") and v is not None for row in rows for n, v in row.items())
    for note in summary.notes + ["Brackets hold 95% intervals over seeds."] * bounded:
        show(note, "dim")


def _cell(row: Mapping[str, Any], name: str, by: list[str]) -> str:
    if name in by:
        return level_text(name, row[name])
    is_share = name.endswith(("_rate", "share")) and isinstance(row[name], float)
    text: Any = percent if is_share else figure_text
    low, high = row.get(f"{name}_low"), row.get(f"{name}_high")
    # The dash keeps an interval on one line where a cell is wrapped.
    interval = None if None in (low, high) or low == high else f"[{text(low)}–{text(high)}]"
    basis = row.get("seconds_basis") if name == "mean_seconds" else None
    return " ".join(filter(None, [text(row[name]), interval, basis]))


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
            "Target": dataset.target + (" (two classes)" if dataset.binary_target else ""),
            "Features": listed(dataset.features, COLUMNS_SHOWN),
            "Rank": f"{dataset.rank:,} of {dataset.n_features + 1:,}, with the intercept",
            "Measured κ": figure_text(dataset.measured_condition_number),
            "L": figure_text(dataset.smoothness),
            "Owner": f"{dataset.owner}, {moment_text(dataset.created_at)}",
        }
    )
    for line in _changes(dataset, len(dataset.report.columns)):
        show(f"- {line}")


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
    factors = ["optimizer", *(name for name in varied if not name.startswith("optimizer"))]
    rows = [
        [
            run.id,
            *(level_text(name, getattr(run, name)) for name in factors),
            run.outcome or run.state,
            *map(figure_text, (run.final_loss, run.relative_gap, run.data_passes)),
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
    numbers = (place for place, name in enumerate(headers) if name not in ("optimizer", "outcome"))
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
    if info.options:
        show()
        rows = [
            [n, value_text(r.default), r.wanted(), r.description] for n, r in info.options.items()
        ]
        show_table(["option", "default", "takes", "meaning"], rows)
