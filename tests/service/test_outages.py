"""Restarts of the API, the database and the broker, none of which is a run's fault."""

import time

from tests.service.stage import LEASE, has_ended
from tests.support.programs import until


def begin_sweep(stage):
    """Both slots are in the middle of a run, and more runs wait."""
    sweep = stage.play("many_steps", "many_steps", *[None] * 30)
    return sweep, stage.actors(2)


def assert_ends_uncharged(stage, sweep):
    assert [(state, strikes) for state, _, strikes in stage.ending(sweep)] == [("done", 0)] * 32


def test_a_sweep_outlives_the_killing_of_the_api(stage):
    sweep, slots = begin_sweep(stage)
    stage.server.kill()
    stage.server.wait()
    if not stage.celery:
        until(lambda: all(map(has_ended, slots)), what="the orphans to hand back and end")
    stage.start_server()
    assert_ends_uncharged(stage, sweep)


def test_a_claim_whose_reply_is_lost_costs_no_strike(stage):
    assert stage.ending(stage.play("lose_the_claims_reply")) == [("done", 2, 0)]


def test_a_sweep_outlives_a_database_outage_longer_than_the_lease(servers, stage):
    sweep, slots = begin_sweep(stage)
    servers.postgres.crash()
    try:
        assert stage.http.get("/health").status_code == 503
        assert stage.http.get(f"/v1/sweeps/{sweep}").status_code == 503
        stage.release()  # The results are ready while there is nowhere to put them.
        time.sleep(1.5 * LEASE)
    finally:
        servers.postgres.start()
    assert_ends_uncharged(stage, sweep)
    assert {attempt for _, attempt, _ in stage.ledger(sweep)} == {1}
    assert not any(map(has_ended, slots))


def test_a_sweep_is_accepted_while_redis_is_down_and_outlives_its_restart(servers, stage):
    sweep, _ = begin_sweep(stage)
    servers.redis.crash()
    try:
        later = stage.play(None)
        until(lambda: stage.logged("dispatcher will try again"))
        stage.release()  # Both tasks end while there is no broker to tell.
        until(lambda: len(stage.logged("run done", sweep_id=sweep)) >= 2)
        time.sleep(1)
    finally:
        servers.redis.start()
    assert_ends_uncharged(stage, sweep)
    assert stage.ending(later) == [("done", 1, 0)]


def test_a_sweep_outlives_a_flush_of_redis(servers, stage):
    sweep, _ = begin_sweep(stage)
    servers.redis.flush()
    assert_ends_uncharged(stage, sweep)
