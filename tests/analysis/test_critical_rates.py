"""The edge that the summary reads from runs, where stability is not monotone or has no edge."""

import pytest

from tests.analysis.sources import diverged, made_up, summary

RATES = {"lr": [0.001, 0.01, 0.1, 1, 10]}


def edge(diverges, **keys):
    found = summary("critical-lr", made_up(lambda run: diverged(diverges(run)), **RATES | keys))
    (row,) = found.rows
    return row["stable_lr"], row["divergent_lr"], row["critical_lr"], found.verdict


def test_the_lowest_rate_that_diverges_counts_and_a_ragged_edge_is_named():
    *rates, verdict = edge(lambda run: run.lr in (0.1, 10))
    assert rates == pytest.approx([0.01, 0.1, 0.001**0.5])
    assert "not clean" in verdict


@pytest.mark.parametrize(("always", "words"), [(True, "lowest rate"), (False, "no rate diverged")])
def test_with_no_edge_in_the_range_the_rates_are_null(always, words):
    *rates, verdict = edge(lambda run: always)
    assert rates == [None] * 3
    assert words in verdict


def test_a_seed_with_no_edge_counts_as_the_highest_in_the_median():
    limits = [0.01, 1, 100]
    assert edge(lambda run: run.lr >= limits[run.seed], seed=[0, 1, 2])[:2] == (0.1, 1)
    assert edge(lambda run: run.lr >= 0.01 and run.seed == 0, seed=[0, 1, 2])[2] is None
