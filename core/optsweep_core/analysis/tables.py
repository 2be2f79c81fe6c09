"""A table's typed columns, and the table as CSV and LaTeX, in which users' text stays text."""

import itertools
import re
from collections.abc import Mapping

import polars as pl

from optsweep_core.domain.service.replies import Column, ColumnKind, Summary
from optsweep_core.domain.text.cells import format_cell
from optsweep_core.domain.text.labels import RAISED
from optsweep_core.domain.values import Scalar

FORMULA = r"^(\s*[=+\-@]|[\t\r])"
TEX_SIGNS = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    # A bracket or a star that opens a row would be read as part of the line break before it.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "κ": r"$\kappa$",
    "τ": r"$\tau$",
    "×": r"$\times$",
    "–": "--",
}
TEX_ESCAPES = str.maketrans(TEX_SIGNS)
LOWERED = {raised: plain for plain, raised in RAISED.items()}
POWER = re.compile(f"[{''.join(map(chr, LOWERED))}]+")
# A float cannot break across pages.
LONGEST_FLOAT = 32


def finite(table: pl.DataFrame) -> pl.DataFrame:
    """With null for every number that strict JSON cannot hold."""
    floats = pl.col(pl.Float64)
    return table.with_columns(pl.when(floats.is_finite()).then(floats))


def typed_columns(
    table: pl.DataFrame, by: list[str], declared: Mapping[str, ColumnKind]
) -> list[Column]:
    """An interval's ends, and the basis of seconds, are part of the cells that they belong to."""
    within_cells = {f"{name}_{end}" for name in table.columns for end in ("low", "high")}
    within_cells |= {"seconds_basis"} if "seconds" in declared.values() else set()

    def kind(name: str, values: pl.DataType) -> ColumnKind:
        if name in by:
            return "factor"
        if values.is_numeric():
            return declared.get(name, "count" if values.is_integer() else "number")
        return "flag" if values == pl.Boolean else "text"

    return [
        Column(
            name=name,
            kind=kind(name, values),
            interval=f"{name}_low" in table,
            align="left" if values == pl.String else "right",
        )
        for name, values in table.schema.items()
        if name in by or name not in within_cells
    ]


def csv_bytes(frame: pl.DataFrame, *, header: bool = True) -> bytes:
    """An apostrophe goes before any text that a spreadsheet would take for a formula."""
    guarded = frame.with_columns(pl.col(pl.String).str.replace(FORMULA, "'${1}"))
    return guarded.write_csv(include_header=header).encode()


def tex_bytes(title: str, summary: Summary) -> bytes:
    """A booktabs table. An interval joins its estimate in one cell."""
    caption = tex_text(" ".join([f"{title}.", *filter(None, [summary.verdict]), *summary.notes]))
    if not summary.rows:
        return f"{caption}\n".encode()
    # A column with no value at all is left out.
    shown = [
        c
        for c in summary.columns
        if c.kind == "factor" or any(row[c.name] is not None for row in summary.rows)
    ]
    columns = "".join(column.align[0] for column in shown)
    head = [r"\toprule", " & ".join(map(_heading, shown)) + r" \\", r"\midrule"]
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for number, rows in enumerate(itertools.batched(summary.rows, LONGEST_FLOAT, strict=False)):
        # LaTeX holds only so many floats back.
        lines += [r"\clearpage"] if number and not number % 10 else []
        own = tex_text(f"{title}, continued.") if number else caption
        lines += tex_float(own, columns, head + [_tex_row(shown, row) for row in rows])
    return "\n".join([*lines, ""]).encode()


def tex_float(caption: str, columns: str, rows: list[str], label: str | None = None) -> list[str]:
    """The lines of a table that shrinks to the page's width where it must."""
    return [
        r"\begin{table}",
        r"\centering" + (r"\setlength{\tabcolsep}{2.5pt}" if len(columns) > 8 else ""),
        rf"\caption{{{caption}}}" + (rf"\label{{{label}}}" if label else "") + r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{columns}}}",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]


def _heading(column: Column) -> str:
    """With a line for each word, since most names are wider than their numbers."""
    lines = r"\\".join(tex_text(word) for word in column.name.split("_") if word)
    return rf"\shortstack[{column.align[0]}]{{{lines}\strut}}"


def _tex_row(columns: list[Column], row: Mapping[str, Scalar]) -> str:
    return " & ".join(tex_text(str(format_cell(column, row))) for column in columns) + r" \\"


def tex_text(text: str) -> str:
    escaped = text.translate(TEX_ESCAPES)
    return POWER.sub(lambda power: f"$^{{{power[0].translate(LOWERED)}}}$", escaped)
