"""Further points for the trace, between the ends of an epoch. They are taken off the clock."""

import math
import weakref

from optsweep_core.optimizers.base import Optimizer
from optsweep_core.optimizers.state import State
from optsweep_core.training.recorder import Recorder


class PointsWithinEpochs[S: State]:
    def __init__(
        self, optimizer: Optimizer[S], recorder: Recorder, points: list[tuple[float, ...]]
    ) -> None:
        """It adds to `points`, each as the loop keeps its own."""
        # The optimizer refers to this in turn, and a cycle would keep its memory for long.
        self._optimizer, self._recorder = weakref.proxy(optimizer), recorder
        self._updates = optimizer.step_plan().updates
        self._points = points
        optimizer.after_update.append(self._visit)

    def begin(self, step: int, first: int, state: S, began: float) -> None:
        """`first` counts the updates before the step, and `began` is when its clock started."""
        self._step, self._first, self._began = step, first, began
        self._plan_pause(state.updates - first)

    def _plan_pause(self, done: int) -> None:
        """At the first update that completes another share of the epoch, short of its end."""
        apart = self._recorder.every * self._updates
        coming = math.ceil(round((math.floor(round(done / apart, 9)) + 1) * apart, 9))
        self._optimizer.pause_at = self._first + coming if coming < self._updates else math.inf

    def _visit(self, state: S) -> None:
        if state.updates < self._optimizer.pause_at:
            return
        oracle, done = self._optimizer.oracle, state.updates - self._first
        paused = oracle.clock()
        point, step = self._optimizer.scored_point(state), self._step + done / self._updates
        loss, gradient = oracle.problem.evaluate_for_trace(point)
        norm, seconds = oracle.problem.device.norm(gradient), oracle.seconds + paused - self._began
        self._points.append((step, float(loss), float(norm), oracle.rows_read, seconds))
        self._recorder.visit(step, point, None)
        self._plan_pause(done)
        oracle.seconds -= oracle.clock() - paused
