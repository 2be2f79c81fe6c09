"""Groups of runs, in one order for every table. A null level, such as `auto`, is a group too."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from optsweep_core.analysis.catalog_order import in_catalog_order
from optsweep_core.domain.values import Scalar


def grouped(runs: pl.DataFrame, by: Iterable[str], /, **columns: pl.Expr) -> pl.DataFrame:
    """A row for each group, in the order of every table."""
    keys = list(by)
    return ordered(runs.group_by(keys).agg(**columns), keys) if keys else runs.select(**columns)


def ordered(table: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """Sorted by its factors, with `auto` last. The order of a spec's lists leaves no mark."""

    def key(name: str) -> pl.Expr:
        if name != "optimizer":
            return pl.col(name)
        return pl.col(name).cast(pl.Enum(in_catalog_order(table[name].unique())))

    return table.sort(map(key, by), nulls_last=True, maintain_order=True) if by else table


def numbered(rows: pl.DataFrame, groups: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    """The rows with `group`, the place of each one's group in `groups`."""
    if not by:
        return rows.with_columns(group=0)
    places = groups.select(by).with_row_index("group")
    return rows.join(places, list(by), nulls_equal=True, maintain_order="left")


def within(value: pl.Expr, keys: Sequence[str]) -> pl.Expr:
    """An aggregate of each run's own group. With no keys, all runs are one group."""
    return value.over(keys) if keys else value


def parts(
    table: pl.DataFrame, by: Sequence[str]
) -> Iterator[tuple[dict[str, Scalar], pl.DataFrame]]:
    """Each group's values and rows, in the table's order."""
    for rows in table.partition_by(by) if by else [table]:
        yield {name: rows[name][0] for name in by}, rows
