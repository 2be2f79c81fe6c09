"""Summaries of several sweeps together."""

from pathlib import Path

import pytest

from optsweep_core.domain.errors import Invalid, NotFound
from tests.support.lab import SMALL

BASE = SMALL | {"n_samples": 211, "lr": 0.01, "seed": [0, 1, 2]}


@pytest.fixture(scope="module")
def run(client):
    return lambda **keys: client.wait(client.submit(BASE | keys), progress=False)


def table(client, sweeps, *columns, name="final-loss", **query):
    return client.summary(sweeps, name, **query).select(columns).rows()


def test_a_run_that_two_sweeps_hold_counts_once(client, run):
    both = [run(), run(optimizer=["sgd", "adam"], seed=[1, 2, 3, 4])]
    assert table(client, both, "optimizer", "runs") == [("sgd", 5), ("adam", 4)]
    whole = run(optimizer=["sgd"], seed=[0, 1, 2, 3, 4])
    assert table(client, both, "mean")[0] == pytest.approx(table(client, whole, "mean")[0], 1e-14)
    assert client.findings(both, "cost").counts.done == 9
    by_sweep = table(client, both, "sweep", "runs", by="sweep", optimizer="sgd")
    assert by_sweep == [(both[0].id, 3), (both[1].id, 4)]


def test_rivals_from_two_sweeps_are_paired_as_in_one(client, run):
    apart, one = [run(), run(optimizer="adam")], run(optimizer=["sgd", "adam"])
    for info in client.summaries():
        found = [client.findings(s, info.name, optimizer=["sgd", "adam"]) for s in (apart, one)]
        assert found[0].rows == found[1].rows, info.name
    with pytest.raises(Invalid, match="no 'nadam'"):
        client.findings(apart, "cost", optimizer="nadam")
    with pytest.raises(NotFound):
        client.findings([one, 10**9], "cost")


@pytest.mark.parametrize("unlike", [{"noise": 5.0}, {"steps": 5}, {"model": "logistic"}])
def test_unlike_problems_are_never_pooled(client, run, unlike):
    both, (factor,) = [run(), run(**unlike)], unlike
    for name in ("final-loss", "cost", "divergence", "best-lr"):
        for by in (None, "optimizer"):
            found = client.findings(both, name, by=by)
            assert (factor in found.by, [row["runs"] for row in found.rows]) == (True, [3, 3])


def test_one_name_with_two_results_is_told_apart(client, run):
    keys = {"steps": 3000, "tolerance": 0.01}
    both = [run(**keys), run(**keys, stop_at_tolerance=True)]
    assert table(client, both, "optimizer", "runs") == [(f"sgd @{s.id}", 3) for s in both]


def test_a_tuned_optimizer_meets_one_from_a_grid(client, run):
    space = {"name": "sgd", "lr": {"min": 1e-3, "max": 0.1, "scale": "log"}}
    both = [run(), run(optimizer=space, search={"kind": "tune", "trials": 4})]
    found = client.findings(both, "compare")
    assert [(row["optimizer"], row["wins"]) for row in found.rows] == [(f"sgd @{both[1].id}", 3)]
    assert "Tuning is unequal" in found.verdict
    assert len(client.findings(both, "tuning").rows) == 4


def test_the_command_takes_several_ids(remote, run):
    first, second = run().id, run(optimizer="adam").id
    assert "adam is" in remote("summary", f"{first},{second}", "compare", "baseline=sgd").out
    remote("plot", f"{first},{second}", "convergence")
    assert Path(f"sweep-{first}+{second}-convergence.png").exists()
    assert "sweep" in remote("summary", "1,x", "cost", status=2).err
