"""Claiming and finishing several runs at once."""

from optsweep_core.domain.runs.scheduling import even_share
from optsweep_core.storage import attempts, claims, companions, sweeps
from tests.support.stored import accept, claimer, record

TERMS = claims.Terms("w", 30, 60)
GRID = {"optimizer": [{"name": "momentum", "momentum": [0.5, 0.9]}, "sgd"], "lr": [0.1, 0.2]}


def test_companions_have_the_same_problem_and_pace_and_their_own_numbers(db):
    take = claimer(db, accept(db, **GRID, seed=[0, 1], steps=[5, 6]))
    first = take()
    assert companions.backlog(db, first, 99) == (3, 24, 1, 0)
    seen = companions.look(db, first, 99)
    taken = companions.take(db, first, TERMS, 2)
    assert taken == seen[:2]
    assert [(one.factors.optimizer_options["momentum"], one.factors.lr) for one in seen] == [
        (0.5, 0.2),
        (0.9, 0.1),
        (0.9, 0.2),
    ]
    attempts.hand_back(db, taken)
    assert companions.take(db, first, TERMS, 99) == seen[2:]
    again = next(claim for claim in iter(take, None) if claim.run_id == seen[0].run_id)
    assert (again.attempt, again.factors) == (2, seen[0].factors)


def test_a_run_that_was_lost_is_fenced_off_and_the_rest_of_its_cohort_is_stored(db):
    take = claimer(db, sweep_id := accept(db, lr=[0.1, 0.2, 0.3]))
    cohort = [first := take(), *companions.take(db, first, TERMS, 9)]
    attempts.hand_back(db, cohort[1:2])
    again = take()
    endings = [attempts.Ending(claim, record()) for claim in cohort]
    assert (attempts.finish(db, endings), attempts.finish(db, endings)) == (2, 0)
    assert not attempts.is_any_held(db, cohort)
    assert attempts.finish(db, [attempts.Ending(again, record())]) == 1
    assert sweeps.get(db, sweep_id).state == "done"


def test_a_cohort_past_its_deadline_fails_no_run(db):
    take = claimer(db, sweep_id := accept(db, lr=[0.1, 0.2]), run_seconds=-1)
    companions.take(db, take(), TERMS._replace(run_seconds=-1), 9)
    assert [one.error for one in attempts.fail_overdue(db)] == [None, None]
    assert sweeps.get(db, sweep_id).counts.pending == 2


def test_a_share_leaves_work_for_every_slot():
    assert [even_share(unfinished, 1, 4, 16) for unfinished in (4, 40, 4000)] == [1, 10, 1000]
    assert even_share(100, 99, 4, 16) == 16
