"""A search's rounds, on made-up results."""

import math

import pytest

from optsweep_core.planning.spec import parse_spec
from optsweep_core.search.base import Ended
from tests.support.lab import SMALL

SPACE = {
    "name": "momentum",
    "lr": {"min": 1e-6, "max": 1, "scale": "log"},
    "momentum": {"min": 0.0, "max": 0.99},
}


def played(result, **keys):
    """Every run of the search. `result` gives a method's loss, or None if its run fails."""
    spec, ended = parse_spec(SMALL | keys), []
    while grids := spec.search.next_round(spec.grid, ended):
        for grid in grids:
            for method, mark in [*zip(grid.methods, grid.marks, strict=True)] * len(
                grid.levels["seed"]
            ):
                loss = result(method)
                ended.append(
                    Ended(mark, method, loss is not None, loss == math.inf, {"final_loss": loss})
                )
        assert len(ended) <= spec.search.most_runs(spec.grid)
    return ended


def bowl(method):
    return (math.log10(method.lr) + 2) ** 2 + 9 * (method.optimizer_options["momentum"] - 0.7) ** 2


def test_the_scan_finds_an_edge_below_an_island_of_stability():
    runs = played(
        lambda m: math.inf if 0.003 < m.lr < 0.03 or m.lr > 5 else 1, search="critical_lr"
    )
    assert min(run.method.lr for run in runs if run.diverged) == pytest.approx(0.003, rel=0.01)


def test_failed_probes_end_a_search_and_are_not_taken_for_stable():
    runs = played(
        lambda m: math.inf if m.lr > 0.2 else None if m.lr > 0.05 else 1, search="critical_lr"
    )
    assert len(runs) == 25


@pytest.mark.parametrize("sampler", ["sobol", "tpe"])
def test_a_failed_trial_never_stalls_a_search_or_wins_it(sampler):
    keys = {"optimizer": SPACE, "search": {"kind": "tune", "trials": 20, "sampler": sampler}}
    *trials, winner = played(lambda m: None if m.lr > 1e-3 else bowl(m), **keys)
    assert (len(trials), winner.done, winner.mark.phase) == (20, True, "final")
    assert len(played(lambda m: None, **keys)) == 20


def test_tpe_learns_from_the_trials_so_far():
    def typical(sampler):
        search = {"kind": "tune", "trials": 60, "sampler": sampler}
        late = [
            run.scores["final_loss"]
            for seed in range(5)
            for run in played(bowl, optimizer=SPACE, search=search | {"seed": seed})[40:60]
        ]
        return sorted(late)[len(late) // 2]

    assert typical("tpe") < typical("sobol") / 4
