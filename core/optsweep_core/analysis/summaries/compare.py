"""Each rival against a baseline, paired by seed, with a verdict that chance cannot decide."""

import re
from functools import partial

import numpy as np
import polars as pl
lazy from matplotlib.axes import Axes

from optsweep_core.analysis import paired
from optsweep_core.analysis.catalog_order import in_catalog_order
from optsweep_core.analysis.contest import FIELDS, Contest, contest
from optsweep_core.analysis.fairness import caveats
from optsweep_core.analysis.figures.canvas import Canvas
from optsweep_core.analysis.figures.rows import row_labels, row_panels, value_column
from optsweep_core.analysis.figures.styles import FAINT, INK
from optsweep_core.analysis.grouping import ordered, parts
from optsweep_core.analysis.paper_table import paper_table
from optsweep_core.analysis.query import Finding, Query, SummaryKind, Unanswerable
from optsweep_core.analysis.tuning import RATES
from optsweep_core.domain.errors import Invalid, nearest, shown
from optsweep_core.domain.text.labels import counted, listed, number_text, sentences
from optsweep_core.domain.values import AUTO, squeezed

NOT_SHOWN = "not shown to differ"
MOST_NAMED = 8


def _find(query: Query) -> Finding:
    found = contest(query)
    runs, problem, metric, higher = found
    baseline = _baseline(query, runs["optimizer"].unique().to_list())
    is_baseline = pl.col("optimizer") == baseline
    tests = paired.paired_tests(runs.filter(~is_baseline), runs.filter(is_baseline), problem)
    if tests.is_empty():
        raise Unanswerable(f"No rival ran on a problem and a seed that {baseline} ran on.")

    by = ["optimizer", *problem]
    words = ("lower", "higher") if higher is None else ("better", "worse")
    tests = tests.with_columns(p_adjusted=paired.holm(tests["p_value"]))
    tests = tests.with_columns(p_after_choice=paired.after_choice(pl.col("p_adjusted")))
    tests = tests.with_columns(shown=paired.shown_lead(pl.col("p_after_choice")))
    chosen, ranks = (runs["choices"] > 1).any(), found.mean_ranks()
    table = tests.join(ranks, "optimizer", "left", maintain_order="left").select(
        *by,
        pl.col("shown").replace_strict({1: words[0], -1: words[1], 0: NOT_SHOWN}).alias("result"),
        "difference",
        *paired.bounds(tests, "difference", paired.LEVEL),
        *paired.bounds(tests, "corrected", paired.LEVEL / max(tests["p_value"].count(), 1)),
        *("wins", "losses", "pairs", "test", "p_value", "p_adjusted"),
        *["p_after_choice"] * chosen,
        "mean_rank",
        baseline=pl.lit(baseline),
        metric=pl.lit(metric),
    )
    query.notes.extend(_notes(tests, chosen=chosen))
    verdict = sentences(
        _results(table, words),
        _ranking(found, ranks),
        _divergence(runs),
        *caveats(query, runs, seconds=metric.startswith("seconds"), metric=metric),
    )
    draw = partial(_draw, table=ordered(table, [*problem, "optimizer"]), by=by, higher=higher)
    return Finding(by, table, draw, verdict, paper_table(found, tests, baseline))


def _baseline(query: Query, rivals: list[str]) -> str:
    """By default the spec's first. A bare name will do where it has one variant."""
    if len(rivals) < 2:
        raise Unanswerable("A comparison needs two optimizers.")
    rivals, asked = in_catalog_order(rivals), query.parameters["baseline"]
    if asked == AUTO:
        return next(one for one in (*query.source.optimizers, *rivals) if one in rivals)
    exact = [one for one in rivals if one == asked]
    spelled = [one for one in rivals if squeezed(one) == squeezed(asked)]
    named = [one for one in rivals if squeezed(re.split(r"[(, ]", one)[0]) == squeezed(asked)]
    match exact or spelled or named:
        case [one]:
            return str(one)
        case []:
            cause, fix = f"these runs have no {shown(asked)}", nearest(asked, rivals)
        case several:
            cause = f"{shown(asked)} could be {listed(several, last='or')}"
            fix = "Name one of these, or take its best with settings=best"
    raise Invalid(cause, field="baseline", fix=fix)


def _notes(tests: pl.DataFrame, *, chosen: bool) -> list[str]:
    comparisons = counted(tests["p_value"].count(), "comparison")
    notes = {
        "The difference is the mean of rival less baseline, with its 95% interval. The corrected "
        f"interval (Bonferroni) and p_adjusted (Holm) allow for {comparisons}.": True,
        "A run that diverged or never reached the tolerance loses its pair, which then has no "
        "difference. Such a row, and one with no spread, has the sign test.": (
            tests["test"] == "sign"
        ).any(),
        "Each optimizer's setting was chosen on these same seeds. So the result goes by "
        "p_after_choice, which is p_adjusted times the settings that the leader had.": chosen,
        "Where the seed changes nothing, the difference is exact and has no test.": tests[
            "exact"
        ].any(),
        "One seed allows no test: give the spec several.": (tests["pairs"] == 1).any(),
        "Values that differ by rounding are a tie, as are two runs within the tolerance of the "
        "optimum.": (tests["wins"] + tests["losses"] < tests["pairs"]).any(),
    }
    return [note for note, applies in notes.items() if applies]


def _results(table: pl.DataFrame, words: tuple[str, str]) -> str:
    baseline, metric = table.select("baseline", "metric").row(0)
    said = []
    for rival, rows in parts(table, ["optimizer"]):
        name, counts = rival["optimizer"], dict(rows["result"].value_counts().rows())
        if table.height > table["optimizer"].n_unique():
            tally = (f"{one} on {counts[one]:,}" for one in (*words, NOT_SHOWN) if one in counts)
            said.append(f"{name} is {listed(tally)} of {counted(rows.height, 'problem')}")
            continue
        row = rows.row(0, named=True)
        relation = f"{row['result']} {'from' if row['result'] == NOT_SHOWN else 'than'} {baseline}"
        p_value = row.get("p_after_choice", row["p_adjusted"])
        pairs = counted(row["pairs"], "pair")
        evidence = f"it wins {row['wins']:,} and loses {row['losses']:,} of {pairs}"
        evidence += "" if p_value is None else f", with a corrected p of {number_text(p_value, 2)}"
        said.append(f"{name} is {relation} ({evidence})")
    if len(said) > MOST_NAMED:
        said[MOST_NAMED - 1 :] = [f"the table has {len(said) - MOST_NAMED + 1:,} more rivals"]
    return f"In {metric}, with {baseline} as the baseline, {'; '.join(said)}."


def _ranking(found: Contest, ranks: pl.DataFrame) -> str | None:
    if ranks.is_empty() or ranks["problems"][0] < 2:
        return None
    order = ranks.sort("mean_rank", maintain_order=True).select("optimizer", "mean_rank").rows()
    return (
        f"By mean rank over {ranks['problems'][0]:,} problems, "
        f"{'lowest' if found.higher is None else 'best'} first, the order is "
        f"{listed((f'{name} ({rank:.2f})' for name, rank in order), MOST_NAMED)}"
        f"{'' if found.outranks(order[0][0], order[1][0]) else ', but the lead may be chance'}."
    )


def _divergence(runs: pl.DataFrame) -> str | None:
    counts = [
        f"{lost:,} of {counted(own.height, 'run')} of {group['optimizer']}"
        for group, own in parts(ordered(runs, ["optimizer"]), ["optimizer"])
        if (lost := own["diverged"].sum())
    ]
    return f"Diverged, and so lost: {listed(counts)}." if counts else None


def _draw(canvas: Canvas, table: pl.DataFrame, by: list[str], higher: bool | None) -> None:
    """Differences on the left. Wins and losses on the right have one scale for all problems."""
    differences, tallies = row_panels(canvas, row_labels(table, by), 2)
    baseline, metric = table.select("baseline", "metric").row(0)
    for place, row in enumerate(table.to_dicts()):
        style, is_shown = canvas.optimizer(row["optimizer"]), row["result"] != NOT_SHOWN
        for name, width in (("corrected", 0.7), ("difference", 2.2)):
            if row[f"{name}_low"] is not None:
                differences.hlines(
                    place, row[f"{name}_low"], row[f"{name}_high"], style.colour, lw=width
                )
        if row["difference"] is not None:
            face = style.colour if is_shown else "white"
            differences.plot(row["difference"], place, style.marker, color=style.colour, mfc=face)
        tallies.barh(place, row["wins"], 0.5, color=style.colour)
        tallies.barh(place, -row["losses"], 0.5, color=FAINT, alpha=0.45)
    sizes = np.abs(table["difference"].drop_nulls().to_numpy())
    if (sizes := sizes[sizes > 0]).size and sizes.max() > 100 * sizes.min():
        _signed_log_axis(differences, max(sizes.min(), sizes.max() / 1e6))
    else:
        differences.locator_params(axis="x", nbins=4)
    better = "" if higher is None else f"\n({'right' if higher else 'left'} is better)"
    differences.set_xlabel(f"{metric}, less that of {baseline}{better}")
    most = max(table["pairs"])
    tallies.set(xlim=(-most, most), xlabel="Pairs lost and won")
    tallies.set_xticks([-most, 0, most], [f"{most:,}", "0", f"{most:,}"])
    value_column(tallies, table["result"])
    for panel in (differences, tallies):
        panel.axvline(0, color=INK, lw=0.6)
    canvas.explain(
        "Thick lines are 95% intervals, and thin ones are corrected for all comparisons. "
        "A point is hollow where no difference is shown."
    )


def _signed_log_axis(panel: Axes, linear_below: float) -> None:
    """It has zero, and on each side the furthest power of ten, if that lies clear of zero."""
    panel.set_xscale("symlog", linthresh=linear_below)
    low, high = panel.get_xlim()
    place = panel.xaxis.get_transform().transform
    clear = 0.2 * np.ptp(place([low, high]))
    ends = [np.sign(end) * 10 ** np.floor(np.log10(abs(end))) for end in (low, high) if end]
    ticks = [0, *(end for end in ends if abs(place([end])[0]) > clear)]
    panel.set_xticks(ticks, map(number_text, ticks))
    panel.minorticks_off()


COMPARE = SummaryKind(
    "compare",
    "Paired comparison",
    "Each rival against a baseline, paired by seed and corrected for the number of comparisons.",
    _find,
    {"baseline": (AUTO,), "metric": (AUTO, *FIELDS)} | RATES,
    ruled=True,
    takes_metrics=True,
    pools=False,
)
