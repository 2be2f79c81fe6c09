"""Takes a run's snapshots when its slot asks for them, and resumes the run from one."""

import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from optsweep_core.domain.limits import size_text
from optsweep_core.interrupts import Stopped
from optsweep_core.linalg.arrays import Array
from optsweep_core.training.results import Done
from optsweep_core.training.run import LiveRun
from optsweep_core.training.snapshots.packing import pack, unpack
from optsweep_core.training.snapshots.trial import (
    Expectation,
    StartAgain,
    rehearse,
    unsaved_memory_of,
)


class Saved(NamedTuple):
    trace: Array
    snapshot: bytes | None
    refusal: str | None
    """Why there is no snapshot."""
    since: float
    """When saving would have had to begin, on the monotonic clock, to take as long as it has."""


class Depot(Protocol):
    """Where a run's snapshots go, and who decides when."""

    wanted: bool
    """Another thread sets it. The run then saves itself between two updates."""

    def earlier_snapshot(self) -> bytes | None:
        """It gives one only once."""

    def most_bytes(self) -> int: ...

    def note_start(self, resuming_seconds: float | None) -> None:
        """Training begins. The seconds are None if it does so at step 0."""

    def keep(self, saved: Saved) -> None:
        """Clears `wanted`. It raises `Stopped` if the run is to leave its slot."""


def run_with_snapshots(build: Callable[[], LiveRun], depot: Depot) -> Done:
    """`build` makes the run anew each time."""
    refusal = None
    while True:
        try:
            return _Saver(build, depot, refusal).finish()
        except StartAgain as reason:
            refusal = str(reason) or None


class _Saver:
    def __init__(self, build: Callable[[], LiveRun], depot: Depot, refusal: str | None) -> None:
        self._run, self._build, self._depot, self._refusal = build(), build, depot, refusal
        self._expected: Expectation | None = None
        self._trusted_memory: bytes | None = None
        self._trial_seconds = 0.0

    @property
    def wanted(self) -> bool:
        return self._depot.wanted

    def finish(self) -> Done:
        """From the earlier snapshot, if there is one."""
        run, began = self._run, time.monotonic()
        if content := self._depot.earlier_snapshot():
            try:
                run.restore(unpack(content))
                self._trusted_memory = unsaved_memory_of(run) if run.has_users_code else None
            except Exception as error:
                raise StartAgain from error
            del content
            self._depot.note_start(run.building_seconds + time.monotonic() - began)
        else:
            self._depot.note_start(None)
        return run.finish(self)

    def pause(self) -> None:
        run, began = self._run, time.monotonic()
        if not run.position.points or (
            self._expected and run.state.updates < self._expected.updates
        ):
            return
        snapshot, refusal = None, self._refusal or self._why_too_large()
        try:
            if not refusal and run.has_users_code and not self._has_passed_trial():
                self._trial_seconds = time.monotonic() - began
                return
            snapshot = None if refusal else pack(run.snapshot())
        except (Stopped, StartAgain):
            raise
        except Exception as error:
            self._refusal = refusal = str(error) or type(error).__name__
        since, self._trial_seconds, self._expected = began - self._trial_seconds, 0.0, None
        self._depot.keep(Saved(run.trace_so_far(), snapshot, refusal, since))

    def _why_too_large(self) -> str | None:
        size, most = self._run.snapshot_bytes(), self._depot.most_bytes()
        if size <= most:
            return None
        return f"its state has {size_text(size)}, and there is room to save {size_text(most)}"

    def _has_passed_trial(self) -> bool:
        """False if a trial has only begun. One that fails raises an error."""
        run = self._run
        if self._expected is not None:
            if not self._expected.is_met_by(run):
                raise ValueError("a copy that was restored from its saved state went another way")
            self._trusted_memory = unsaved_memory_of(run)
        elif self._trusted_memory != unsaved_memory_of(run):
            self._expected = rehearse(run, self._build)
            return False
        return True
