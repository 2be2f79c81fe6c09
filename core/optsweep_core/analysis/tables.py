"""Tables as CSV and LaTeX, in which users' text stays text."""

import re

import polars as pl

from optsweep_core.analysis.labels import RAISED, level_text, number_text
from optsweep_core.domain.fields import Scalar
from optsweep_core.domain.replies import Summary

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
}
TEX_ESCAPES = str.maketrans(TEX_SIGNS)
LOWERED = {raised: plain for plain, raised in RAISED.items()}
POWER = re.compile(f"[{''.join(map(chr, LOWERED))}]+")
# A float cannot break across pages.
LONGEST_FLOAT = 40


def finite(table: pl.DataFrame) -> pl.DataFrame:
    """With null for every number that strict JSON cannot hold."""
    floats = pl.col(pl.Float64)
    return table.with_columns(pl.when(floats.is_finite()).then(floats))


def csv_bytes(frame: pl.DataFrame, *, header: bool = True) -> bytes:
    """An apostrophe goes before any text that a spreadsheet would take for a formula."""
    guarded = frame.with_columns(pl.col(pl.String).str.replace(FORMULA, "'${1}"))
    return guarded.write_csv(include_header=header).encode()


def tex_bytes(table: pl.DataFrame, title: str, summary: Summary) -> bytes:
    """A booktabs table. An interval joins its estimate in one cell."""
    caption = _tex(" ".join([f"{title}.", *filter(None, [summary.verdict]), *summary.notes]))
    bounds = {f"{name}_{end}" for name in table.columns for end in ("low", "high")}
    names = [name for name in table.columns if name not in bounds]
    if not names:
        return f"{caption}\n".encode()
    columns = "".join("l" if table.schema[name] == pl.String else "r" for name in names)
    head = [
        r"\toprule",
        " & ".join(map(_heading, names, columns, strict=True)) + r" \\",
        r"\midrule",
    ]
    body = [_tex_row([_cell(row, name, summary.by) for name in names]) for row in summary.rows]
    if len(body) <= LONGEST_FLOAT:
        lines = [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{caption}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            *head,
            *body,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    else:
        lines = [
            r"% Needs \usepackage{booktabs,longtable}",
            rf"{{\scriptsize\setlength{{\tabcolsep}}{{3pt}}\begin{{longtable}}{{{columns}}}",
            rf"\caption{{{caption}}} \\",
            *head,
            r"\endfirsthead",
            *head,
            r"\endhead",
            *body,
            r"\bottomrule",
            r"\end{longtable}}",
        ]
    return "\n".join([*lines, ""]).encode()


def _heading(name: str, alignment: str) -> str:
    """In two lines, since most names are wider than their numbers."""
    first, _, last = name.rpartition("_")
    lines = r"\\".join(_tex(line.replace("_", " ")) for line in (first, last) if line)
    return rf"\shortstack[{alignment}]{{{lines}\strut}}"


def _cell(row: dict[str, Scalar], name: str, by: list[str]) -> str:
    value, low, high = row[name], row.get(f"{name}_low"), row.get(f"{name}_high")
    if name in by:
        return level_text(name, value)
    if not isinstance(value, float):
        return "--" if value is None else str(value)
    if isinstance(low, float) and isinstance(high, float):
        return f"{number_text(value)} [{number_text(low)}, {number_text(high)}]"
    return number_text(value)


def _tex_row(cells: list[str]) -> str:
    return " & ".join(map(_tex, cells)) + r" \\"


def _tex(text: str) -> str:
    escaped = text.translate(TEX_ESCAPES)
    return POWER.sub(lambda power: f"$^{{{power[0].translate(LOWERED)}}}$", escaped)
