"""A budget of data passes. The run ends on the last update that was paid for within it."""

from optsweep_core.optimizers.base import Optimizer
from optsweep_core.optimizers.state import State
from optsweep_core.optimizers.transforms.schedules import Schedule
from optsweep_core.optimizers.work import rows_in


class Budget[S: State]:
    """The oracle refuses work past the budget. This undoes the update that was then under way."""

    def __init__(self, optimizer: Optimizer[S], state: S, passes: float) -> None:
        self._oracle, self._plan = optimizer.oracle, optimizer.step_plan()
        self._oracle.most_rows = rows_in(passes, self._oracle.problem.n_samples)
        xp = optimizer.device.xp
        self._weights = None if optimizer.fixed_cost else xp.empty_like(state.weights)
        self._keep(state)
        optimizer.after_update.append(self._keep)

    def roll_back(self, state: S) -> None:
        self._oracle.evaluations, self._oracle.rows_read = self._evaluations, self._rows
        if self._weights is not None:
            state.weights[...] = self._weights

    def pacing(self, schedule: Schedule) -> Schedule:
        """Where the cost of an update is not known beforehand, the schedule goes by work done."""
        if self._weights is None:
            return schedule
        return lambda _: schedule(self._plan.updates_within(self._rows))

    def _keep(self, state: S) -> None:
        self._evaluations, self._rows = self._oracle.evaluations, self._oracle.rows_read
        if self._weights is not None:
            self._weights[...] = state.weights
