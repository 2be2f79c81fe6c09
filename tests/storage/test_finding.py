"""The queries behind searching and sorting, on both databases."""

import polars as pl

from optsweep_core.domain.service.replies import SweepFilter
from optsweep_core.storage import attempts, control, sweeps
from optsweep_core.storage.selection import Selection
from tests.support import stored


def test_sweeps_are_found_and_paged(db):
    first = stored.accept(db, name="Wine 100%", optimizer="heavy_ball")
    second = stored.accept(db, owner="other", name="wine 1000")
    control.cancel(db, second)

    def found(**filters):
        return [sweep.id for sweep in sweeps.page(db, 10, None, SweepFilter(**filters)).items]

    assert found(name="WINE") == [second, first]
    assert found(name="0%") == found(optimizer="Heavy-Ball") == found(state="pending") == [first]
    assert found(owner="other") == found(state="cancelled") == [second]
    assert found(dataset="wine") == []
    assert sweeps.page(db, 1, None, SweepFilter(name="wine")).total == 2
    assert sweeps.place_of(db, second, 1, SweepFilter()) == (1, None)


def test_runs_are_picked_by_rule_and_exported_in_order(db):
    sweep = stored.accept(db, seed=[0, 1, 2, 3], divergence_threshold=10)
    claim = stored.claimer(db, sweep)
    for result in ({"final_loss": 20.0}, {"stop_reason": "non_finite"}, {"final_loss": 1.0}):
        attempts.finish(db, [attempts.Ending(claim(), stored.record(**result))])

    with db.connect() as connection:

        def seeds(rule=None, sort=None, **filters):
            frames = Selection(connection, sweep, filters, rule).export(sort)
            return pl.concat(frames)["seed"].to_list()

        assert seeds(diverged=[True]) == seeds(disputed=[True]) == [0, 1]
        assert seeds("growth", diverged=[False]) == [0, 1, 2]
        assert seeds(sort="-final_loss") == [1, 0, 2, 3]
