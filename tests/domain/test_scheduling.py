from collections import Counter

import pytest

from optsweep_core.domain.runs.scheduling import (
    FairShare,
    Holding,
    Lane,
    Offer,
    Party,
    why_unserved,
)


def serve(share, costs, turns):
    """Seconds given to each (owner, sweep) over so many turns."""
    given, parties = Counter(), [Party(*key) for key in costs]
    for _ in range(turns):
        share.forgive(parties)
        party = min(parties, key=share.rank)
        holding = Holding(party, [other for other in parties if other != party])
        holding.add(costs[party])
        share.charge(holding)
        given[party] += costs[party]
    return given


def test_time_that_nobody_waited_for_is_no_debt():
    share = FairShare()
    serve(share, {("a", 1): 40.0}, 1)
    assert serve(share, {("b", 2): 0.001, ("a", 3): 0.001}, 2)["a", 3]


def test_a_debt_is_not_owed_to_those_who_come_later():
    share = FairShare()
    serve(share, {("a", 1): 3600.0, ("b", 2): 0.001}, 2)
    assert not serve(share, {("b", 2): 0.001, ("a", 3): 0.001}, 10)["a", 3]
    assert serve(share, {("c", 4): 0.001, ("a", 3): 0.001}, 2)["a", 3]


def test_a_run_gives_way_only_to_one_who_is_owed_time():
    share, long, other = FairShare(), Party("a", 1), Party("b", 2)
    assert not share.is_owed_by(Holding(long, []))
    assert share.is_owed_by(Holding(long, [other]))
    share.charge(Holding(other, [long]), at_least=30)
    holding = Holding(long, [other])
    holding.add(29)
    assert not share.is_owed_by(holding)
    holding.add(2)
    assert share.is_owed_by(holding)


def test_an_owner_with_a_hundred_sweeps_gets_as_much_as_one_with_one():
    costs = {("many", sweep): 1.0 for sweep in range(100)} | {("one", 100): 1.0}
    given = serve(FairShare(), costs, 400)
    assert given.pop(("one", 100)) == 200
    assert set(given.values()) == {2}


def test_time_is_shared_and_not_turns():
    given = serve(FairShare(), {("a", 1): 1.0, ("b", 2): 0.01}, 2020)
    assert given["a", 1] == pytest.approx(given["b", 2], rel=0.06)


def test_a_newcomer_goes_next_but_is_owed_nothing_for_the_past():
    share = FairShare()
    serve(share, {("a", 1): 1.0}, 1000)
    both = {("a", 1): 1.0, ("b", 2): 1.0}
    assert serve(share, both, 1) == {("b", 2): 1}
    assert serve(share, both, 10) == dict.fromkeys(both, 5)


@pytest.mark.parametrize(
    ("lane", "hardware", "version", "reason"),
    [
        (Lane("cuda", None, 1), None, "v1", "cuda device"),
        (Lane("cpu", "lion", 1), None, "v1", "plug-in 'lion'"),
        (Lane("cpu", None, 2**31), None, "v1", "2 GB of memory"),
        (Lane("cpu", None, 1), "rack-2", "v1", "label 'rack-2'"),
        (Lane("cpu", None, 1), None, "v2", "code version"),
    ],
)
def test_the_reason_names_what_workers_lack(lane, hardware, version, reason):
    offers = [Offer("cpu", "rack-1", 2**30, "v1", {"mine"})]
    assert reason in why_unserved(offers, lane, hardware, version)
    assert why_unserved(offers, Lane("cpu", "mine", 1), "rack-1", "v1") is None
