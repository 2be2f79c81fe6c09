"""Runs that take more memory than was foreseen. The stage's slots have 512 MB each."""

import subprocess
import sys
import time

import psutil
import pytest

from optsweep_core import machine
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


def test_loading_torch_is_not_held_against_a_run_on_a_full_machine():
    script = """
import types, psutil
from optsweep_core.domain.runs.records import RunInput
from optsweep_core.planning.spec import parse_spec
from optsweep_worker.slots.memory import MemoryWatch
from optsweep_worker.slots.slot import Executor
executor, watch = Executor(memory_bytes=2**30), MemoryWatch(slot_bytes=1)
spec = dict(n_samples=99, n_features=9, condition_number=9, optimizer="adamw")
executor.execute(RunInput(next(parse_spec(spec).grid.runs())))
psutil.virtual_memory = lambda: types.SimpleNamespace(available=0)
assert (excess := watch.excess("the run")) is None, excess
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_no_slot_loads_torch_before_a_run_needs_it(stage):
    for slot in stage.slots():
        assert not [m for m in psutil.Process(slot["pid"]).memory_maps() if "libtorch" in m.path]


@pytest.mark.parametrize(
    ("cpus", "gigabytes", "slots"), [(2, 24, 2), (16, 16, 12), (64, 32, 24), (8, 4, 3), (4, 2, 1)]
)
def test_the_default_slots_fit_the_machine_with_their_libraries(
    monkeypatch, cpus, gigabytes, slots
):
    usable = machine.USABLE_SHARE * gigabytes * 2**30
    monkeypatch.setattr(machine, "usable_cpus", lambda: cpus)
    monkeypatch.setattr(machine, "usable_memory", lambda: int(usable))
    assert machine.default_slots() == slots
    assert slots * (machine.run_memory(slots) + machine.LIBRARY_BYTES) <= usable
