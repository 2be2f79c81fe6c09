"""Who wins most problems, told so that a tie, a split vote or chance crowns nobody."""

from collections.abc import Sequence

import polars as pl

from optsweep_core.analysis.grouping import grouped
from optsweep_core.analysis.intervals import estimates
from optsweep_core.domain.text.labels import counted, group_text, listed


def standings(
    results: pl.DataFrame, rivals: Sequence[str], problem: Sequence[str], feat: str
) -> str:
    """`results` has a row for each rival and problem, with `won`, `seed` and `seeded`.

    `feat` says what winning is, as in "needs the fewest data passes". A tie is a win for each.
    """
    problem = list(dict.fromkeys([*problem, "seed"]))
    contests = (
        results.with_columns(rival=_names(results, rivals))
        .group_by("rival", *problem, maintain_order=True)
        .agg(pl.col("won").any(), pl.col("seeded").any())
    )
    problems = contests.n_unique(problem)
    wins = grouped(contests, ["rival"], wins=pl.sum("won"))
    wins = wins.sort("wins", descending=True, maintain_order=True)
    most = wins["wins"][0]
    leaders = wins.filter(wins=most)["rival"].to_list()
    share = f"on {most:,} of {counted(problems, 'problem')}"
    if leaders[1:]:
        return f"{listed(leaders)} tie: each {feat} {share}."
    sentence = f"{leaders[0]} {feat} {share}"
    if wins.height == 1 or not wins["wins"][1]:
        return f"{sentence}."
    second, count = wins.row(1)
    sentence += f", and {second} on {count:,}"
    if _could_be_chance(contests, leaders[0], second):
        sentence += ", a lead that other seeds could reverse"
    return f"{sentence}."


def _names(results: pl.DataFrame, rivals: Sequence[str]) -> pl.Series:
    """Against other optimizers, the variants of one count as one, or they would split its wins."""
    labels = results.select(rivals).unique()
    labels = labels.with_columns(rival=pl.Series(map(group_text, labels.to_dicts())))
    if list(rivals) == ["optimizer"]:
        family = pl.col("optimizer").str.extract(r"^[^(]*", 0)
        variants = pl.len().over(family)
        merged = pl.format("{} (the best of {} variants)", family, variants)
        is_merged = (variants > 1) & (family.n_unique() > 1)
        labels = labels.with_columns(rival=pl.when(is_merged).then(merged).otherwise("rival"))
    return results.join(labels, list(rivals), nulls_equal=True, maintain_order="left")["rival"]


def _could_be_chance(contests: pl.DataFrame, first: str, second: str) -> bool:
    """Whether the 95% interval over seeds of the difference in wins reaches zero."""
    pair = contests.filter(pl.col("rival").is_in([first, second]))
    lead = pl.when(rival=first).then(1).otherwise(-1) * pl.col("won")
    low = estimates(pair, [], means={"lead": lead}, signed=True)["lead_low"][0]
    return low is not None and low <= 0
