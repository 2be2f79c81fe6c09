"""Runs that take more memory than was foreseen. The stage's slots have 512 MB each."""

import time

import pytest

from tests.service.stage import has_ended
from tests.support.programs import until


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("outgrow_the_slot", "needed more than its slot's 512 MB"),
        ("fill_the_machine", "The machine ran out of memory"),
    ],
)
def test_a_run_that_takes_too_much_memory_fails_alone(stage, script, reason):
    sweep = stage.play(script, "many_steps", None)
    until(lambda: stage.runs(sweep, state="failed"))
    assert stage.ending(sweep) == [("failed", 1, 0), ("done", 1, 0), ("done", 1, 0)]
    assert reason in stage.runs(sweep)[0]["error"]


def test_a_run_is_not_blamed_for_memory_that_earlier_runs_left(stage):
    earlier = stage.play("leave_memory_behind", "leave_memory_behind")
    slots = stage.actors(2)
    until(lambda: all(slot.memory_info().rss > 640 * 2**20 for slot in slots))
    time.sleep(0.5)  # A slot reads its size only so often.
    assert stage.ending(earlier) == [("done", 1, 0)] * 2

    sweep = stage.play("meet_a_full_machine", "meet_a_full_machine")
    until(lambda: all(map(has_ended, slots)), what="the large slots to give way")
    stage.actors(4)
    assert [(state, strikes) for state, _, strikes in stage.ending(sweep)] == [("done", 0)] * 2
