"""Commands that read a sweep's results."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from optsweep_cli.commands.options import (
    Filters,
    Json,
    Plugins,
    Server,
    SweepId,
    SweepIds,
    connect,
    connect_with_plugins,
    pairs,
)
from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.service.downloads import download_name
lazy from optsweep.extras import require_extras
lazy from optsweep.terminal import tally
lazy from optsweep_cli.commands.folder import unused_name
lazy from optsweep_cli.commands.output import deliver, remark, show_json, show_table
lazy from optsweep_cli.commands.rows import save_rows
lazy from optsweep_cli.commands.views import show_runs, show_summary
lazy from optsweep_core.domain.runs.filters import run_ids, sweep_ids

Name = Annotated[
    str, Argument(metavar="SUMMARY", help="Such as divergence, cost, convergence or effects.")
]
Query = Annotated[
    list[str] | None,
    Argument(
        metavar="[NAME=VALUE]...",
        help="Filters, such as optimizer=adam lr=0.1,0.01, and parameters, such as metric=gap.",
    ),
]
By = Annotated[
    list[str] | None, Option(metavar="FACTORS", help="Group by these, such as optimizer,lr.")
]
Rule = Annotated[Literal["growth", "threshold"] | None, Option(help="What counts as divergent.")]


def _out(help: str) -> Any:
    return Option("--out", "-o", metavar="FILE", dir_okay=False, help=help)


def summary(
    sweep: SweepIds,
    name: Annotated[
        str | None, Argument(metavar="[SUMMARY]", help="Leave it out to list them all.")
    ] = None,
    query: Query = None,
    by: By = None,
    rule: Rule = None,
    format: Annotated[Literal["csv", "tex"] | None, Option(help="In place of a table.")] = None,
    out: Annotated[Path | None, _out("A .csv, .tex or .json file.")] = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Print a summary of a sweep, or save it as CSV or LaTeX."""
    form = _form("json" if as_json else format, out, ("csv", "tex", "json"))
    ids, asked = sweep_ids(sweep), _query(query, by, rule)
    with connect(server) as client:
        if name is None:
            kinds = client.summaries()
            rows = [[kind.name, kind.description, ", ".join(kind.parameters)] for kind in kinds]
            return show_json(kinds) if as_json else show_table(["name", "shows", "takes"], rows)
        found = client.findings(ids, name, **asked)
        if out or form in ("csv", "tex"):
            deliver(client.summary_file(ids, name, form or "csv", **asked), out)
            for note in filter(None, [found.verdict, *found.notes]):
                remark(note)
            return None
    return show_json(found) if as_json else show_summary(found)


def plot(
    sweep: SweepIds,
    name: Name,
    query: Query = None,
    by: By = None,
    rule: Rule = None,
    format: Annotated[Literal["png", "svg", "pdf"] | None, Option(help="PNG by default.")] = None,
    out: Annotated[Path | None, _out("By default, sweep-ID-SUMMARY and the query.")] = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Save a summary's figure as PNG, SVG or PDF."""
    form = _form(format, out, ("png", "svg", "pdf")) or "png"
    ids, asked = sweep_ids(sweep), _query(query, by, rule)
    with connect(server) as client:
        content = client.summary_file(ids, name, form, **asked)
    stem = download_name(ids, name, ((key, ",".join(values)) for key, values in asked.items()))
    deliver(content, out := out or unused_name(stem, form))
    if as_json:
        show_json({"file": out})


def overlay(
    runs: Annotated[str, Argument(metavar="RUNS", help="Ids from `optsweep runs`, as in 4,17,90.")],
    query: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME=VALUE]...", help="Such as metric=loss x=steps figure_width=column."
        ),
    ] = None,
    format: Annotated[Literal["png", "svg", "pdf"] | None, Option(help="PNG by default.")] = None,
    out: Annotated[Path | None, _out("By default, runs-IDS.")] = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Save the curves of any runs, from any sweeps, as one figure."""
    form: Any = _form(format, out, ("png", "svg", "pdf")) or "png"
    ids = run_ids(runs)
    with connect(server) as client:
        figure = client.overlay(ids, format=form, **pairs(query))
    deliver(figure.content, out := out or unused_name(f"runs-{'+'.join(map(str, ids))}", form))
    if as_json:
        show_json({"file": out})


def runs(
    sweep: SweepId,
    filters: Filters = None,
    sort: Annotated[
        str | None, Option(metavar="FIELD", help="Such as final_loss, or -seconds to descend.")
    ] = None,
    limit: Annotated[int, Option(min=1, metavar="N", help="At most so many.")] = 20,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """List a sweep's runs, with their ids and outcomes."""
    with connect(server) as client:
        found = client.first_runs(sweep, limit + 1, **{"sort": sort} | pairs(filters))
        if as_json:
            show_json(found[:limit])
        else:
            show_runs(found[:limit], client.sweep(sweep).varied)
    if found[limit:]:
        remark("There are more runs. Filter them, raise --limit, or use `optsweep export`.")


def export(
    sweep: SweepId,
    filters: Filters = None,
    format: Annotated[Literal["csv", "parquet"] | None, Option(help="CSV by default.")] = None,
    out: Annotated[
        Path | None, _out("A .csv, .parquet, .json or .zip. By default, stdout.")
    ] = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Write every run of a sweep as CSV or Parquet, or all of it as a ZIP bundle."""
    form = _form("json" if as_json else format, out, ("csv", "parquet", "json", "zip"))
    if form == "zip" and out:
        if filters:
            raise Invalid("A bundle holds the whole sweep", fix="Leave out the filters")
        with connect(server) as client:
            return remark(f"Wrote {client.export_bundle(sweep, out)}")
    if form == "parquet" and out is None and sys.stdout.isatty():
        raise Invalid("Parquet is not for a terminal", fix="Name a file with --out")
    with connect(server) as client:
        if not (latest := client.sweep(sweep)).ended:
            remark(f"the sweep has not ended ({tally(latest)}).", label="Partial:")
        if form == "json":
            content = client.runs(sweep, **pairs(filters)).write_json().encode() + b"\n"
        else:
            content = client.export(sweep, form or "csv", **pairs(filters))
    return deliver(content, out)


def rows(
    run: Annotated[int, Argument(metavar="RUN", min=1, help="An id from `optsweep runs`.")],
    file: Annotated[Path, Argument(metavar="FILE.npz", dir_okay=False, help="Where to write.")],
    plugins: Plugins = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Save a run's X, y and start w0, to replay it anywhere."""
    require_extras("Drawing a run's rows", "core")
    with connect_with_plugins(server, plugins) as client:
        shapes = save_rows(client, run, file)
    described = (f"{name} ({' × '.join(map(str, shape))})" for name, shape in shapes.items())
    remark(f"Wrote {file}: {', '.join(described)}")
    if as_json:
        show_json({"file": file, "shapes": shapes})


def _query(words: list[str] | None, by: list[str] | None, rule: str | None) -> dict[str, Any]:
    return pairs(words) | ({"by": by} if by else {}) | ({"rule": [rule]} if rule else {})


def _form(asked: str | None, out: Path | None, endings: tuple[str, ...]) -> Any:
    """The format that was asked for, or that the file's name implies. They must agree."""
    ending = out.suffix[1:].lower() if out else ""
    if ending and ending != asked and (ending in endings) == bool(asked):
        fix = f"End its name in .{asked or ' or .'.join(endings)}"
        raise Invalid(f"a .{ending} file would not hold what its name says", field="--out", fix=fix)
    return asked or ending or None
