"""Finds out whether users' code survives being saved.

A second copy of the run is built afresh, given the snapshot and taken a few updates further. The
run itself must then arrive at the same weights, and remember the same things.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from optsweep_core.devices.cpu import CPU
from optsweep_core.linalg.arrays import Array
from optsweep_core.problems.generators import restore_generators, saved_generators
from optsweep_core.training.run import LiveRun
from optsweep_core.training.snapshots.fingerprint import fingerprint
from optsweep_core.training.snapshots.packing import pack, unpack

UPDATES = 2
# A GPU's sums come in no fixed order. There, this share of the distance moved counts as the same.
GPU_SLACK = 1e-3


class StartAgain(Exception):
    """The run's objects cannot be trusted any more. It must be built anew, and begin at step 0."""


class _Arrived(BaseException):
    """Ends the second copy. No plug-in's `except` may catch it."""


class _Countdown(NamedTuple):
    run: LiveRun
    updates: int
    wanted: bool = True

    def pause(self) -> None:
        if self.run.state.updates >= self.updates:
            raise _Arrived


class Expectation(NamedTuple):
    """Where the second copy arrived."""

    updates: int
    start: Array
    weights: Array
    memory: bytes

    def is_met_by(self, run: LiveRun) -> bool:
        weights = _weights_of(run)
        if _memory_of(run) != self.memory:
            return False
        if run.device is CPU:
            return np.array_equal(weights, self.weights, equal_nan=True)
        moved = np.linalg.norm(weights - self.start)
        return bool(np.linalg.norm(weights - self.weights) <= GPU_SLACK * moved)


def rehearse(run: LiveRun, rebuild: Callable[[], LiveRun]) -> Expectation:
    """Raises `StartAgain` if the two copies turn out to share something that changes."""
    content, start = pack(run.snapshot()), _weights_of(run)
    before, generators = _memory_of(run), saved_generators()
    updates = run.state.updates + UPDATES
    try:
        twin = rebuild()
        twin.restore(unpack(content))
        with suppress(_Arrived):
            twin.finish(_Countdown(twin, updates))
        return Expectation(updates, start, _weights_of(twin), _memory_of(twin))
    finally:
        restore_generators(generators)
        if _memory_of(run) != before or not np.array_equal(_weights_of(run), start, equal_nan=True):
            raise StartAgain("it keeps state outside its own objects")


def unsaved_memory_of(run: LiveRun) -> bytes:
    """While this stays as it is, an earlier trial still holds."""
    found = run.users_objects()
    return fingerprint(found.roots, [*found.saved, *found.settings])


def _memory_of(run: LiveRun) -> bytes:
    if run.device is not CPU:
        return unsaved_memory_of(run)
    found = run.users_objects()
    return fingerprint(found.roots, found.settings)


def _weights_of(run: LiveRun) -> Array:
    return run.optimizer.device.get(run.state.weights).copy()
