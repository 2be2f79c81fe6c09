"""A sweep that gains runs until it is sealed, and runs that hold more than the usual columns."""

import dataclasses
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

from optsweep_core.planning.spec import parse_spec
from optsweep_core.search.grid import GridSearch
from optsweep_core.storage import attempts, control, intake, sweeps
from optsweep_core.storage.run_details import get_run
from optsweep_core.storage.selection import Selection
from tests.support.lab import SMALL
from tests.support.stored import accept, claimer, record, round_of


class Adaptive(GridSearch):
    adaptive = True


def runs_of(**factors):
    return round_of(parse_spec(SMALL | factors).grid)


@pytest.fixture
def sweep_id(db):
    """An open sweep, whose two runs are done."""
    spec = dataclasses.replace(parse_spec(SMALL | {"lr": [0.1, 0.2]}), search=Adaptive())
    found = intake.accept(db, spec, round_of(spec.grid), owner="someone", dataset_ids={})
    finish_all(db, found)
    return found


def finish_all(db, sweep_id):
    take = claimer(db, sweep_id)
    while claim := take():
        attempts.finish(db, [attempts.Ending(claim, record(final_loss=claim.factors.lr))])


def add(db, sweep_id, added):
    return intake.add_round(db, sweep_id, sweeps.get(db, sweep_id).revision, added)


def standing(db, sweep_id):
    sweep = sweeps.get(db, sweep_id)
    return sweep.state, sweep.ended, sweep.sealed, sweep.total


def test_an_open_sweep_ends_only_once_it_is_sealed(db, sweep_id):
    assert standing(db, sweep_id) == ("running", False, False, 2)
    assert add(db, sweep_id, runs_of(lr=0.3))
    finish_all(db, sweep_id)
    assert standing(db, sweep_id) == ("running", False, False, 3)
    assert add(db, sweep_id, round_of())
    assert standing(db, sweep_id) == ("done", True, True, 3)
    assert not add(db, sweep_id, runs_of(lr=0.4))


def test_summaries_read_the_factors_that_each_run_holds(db, sweep_id):
    """These runs form no grid, so nothing about them follows from their positions."""
    add(db, sweep_id, runs_of(lr=0.7, seed=5, optimizer={"name": "momentum", "momentum": 0.5}))
    add(db, sweep_id, runs_of(lr=0.1, model="mlp", width=[3, 4]))
    finish_all(db, sweep_id)
    with db.connect() as connection:
        selection = Selection(connection, sweep_id, {})
        columns = [
            "seed",
            "lr",
            "final_loss",
            "optimizer.momentum",
            "model.width",
            "model_name",
            "l2",
        ]
        assert selection.frame(columns).rows() == [
            (0, 0.1, 0.1, None, None, "least_squares", 0),
            (0, 0.2, 0.2, None, None, "least_squares", 0),
            (5, 0.7, 0.7, 0.5, None, "least_squares", 0),
            (0, 0.1, 0.1, None, 3, "mlp", 0),
            (0, 0.1, 0.1, None, 4, "mlp", 0),
        ]
        assert selection.varied == ["seed", "model", "width", "optimizer", "lr"]
        assert selection.levels("lr", 9) == [0.1, 0.2, 0.7]
        assert selection.optimizers == ["sgd", "momentum(momentum=0.5)"]
        assert Selection(connection, sweep_id, {"model.width": [4]}).counts.done == 1


def test_servers_that_choose_the_same_round_add_it_once(db, sweep_id):
    revision, added = sweeps.get(db, sweep_id).revision, runs_of(lr=[0.3, 0.4])
    with ThreadPoolExecutor(6) as threads:
        wins = threads.map(lambda _: intake.add_round(db, sweep_id, revision, added), range(6))
    assert sum(wins) == 1
    assert standing(db, sweep_id)[-1] == 4


def test_a_round_that_dies_halfway_leaves_nothing(db, sweep_id, monkeypatch):
    monkeypatch.setattr(control, "tally", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        add(db, sweep_id, runs_of(optimizer="adam"))
    assert standing(db, sweep_id) == ("running", False, False, 2)
    assert (sweeps.get(db, sweep_id).varied, claimer(db, sweep_id)()) == (["lr"], None)


def test_a_cancel_between_rounds_ends_the_search_and_a_retry_opens_it_again(db, sweep_id):
    control.cancel(db, sweep_id)
    assert standing(db, sweep_id) == ("cancelled", True, False, 2)
    assert not add(db, sweep_id, runs_of(lr=0.3))
    assert sweeps.open_sweeps(db) == []
    control.retry(db, sweep_id)
    assert sweeps.open_sweeps(db) == [sweep_id]
    assert add(db, sweep_id, runs_of(lr=0.3))


def test_runs_of_one_sweep_can_hold_different_metrics(db):
    take = claimer(db, sweep_id := accept(db, seed=[0, 1, 2]))
    held = [{"a": 0.5}, {"b": 2.0, "a": math.inf}, {}]
    for metrics in held:
        attempts.finish(
            db, [attempts.Ending(claim := take(), record(metrics=metrics), str(metrics).encode())]
        )
        run = get_run(db, claim.run_id)
        assert list(run.trace.model_extra) == list(run.metrics) == list(metrics)
    copied = attempts.find_record(db, str(held[1]).encode(), None)
    assert (copied.result.metrics, copied.trace.dtype.names[-2:]) == (
        {"b": 2, "a": None},
        ("b", "a"),
    )
    with db.connect() as connection:
        exported = pl.concat(Selection(connection, sweep_id, {}).export())
    assert exported.select("a", "b").rows() == [(0.5, None), (None, 2), (None, None)]


def test_columns_equal_the_rows_to_the_last_bit_however_they_are_read(db, sweep_id):
    """With ten problems by ten methods, factors come from one run of each. With one, from all."""
    for seeds, rates in [(10, 10), (10, 1), (1, 10)]:
        lr = {"min": 1e-9 * seeds, "max": 1e15 * rates, "count": max(rates, 2), "scale": "log"}
        add(db, sweep_id, runs_of(seed={"min": 1, "max": seeds}, lr=lr, rotate=[True, False]))
        take, draw = claimer(db, sweep_id), np.random.default_rng(seeds).normal
        while claim := take():
            result = record(final_loss=draw() * 10 ** (90 * draw() / 2), note='"a", \\ é\n')
            attempts.finish(db, [attempts.Ending(claim, result)])
        for filters in ({}, {"seed": [1]}):
            with db.snapshot() as connection:
                selection = Selection(connection, sweep_id, filters)
                names = ["id", "seed", "lr", "rotate", "final_loss", "note", "optimizer_name"]
                items = selection.page(1000, None).items
                rows = [tuple(getattr(run, name) for name in names) for run in items]
                assert selection.frame(["lr"])["lr"].to_list() == [run.lr for run in items]
                assert selection.frame(names).rows() == rows
                assert pl.concat(selection.export()).select(names).rows() == rows
