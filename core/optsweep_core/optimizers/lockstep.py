"""Runs whose optimizers cannot be stacked, such as a plug-in's, but whose gradients can.

Each has its own optimizer, weights and count of work, as it would alone. Before each update, the
gradients at all their weights are evaluated together, and each is handed its own when it asks.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from optsweep_core.devices.base import Number, Vector
from optsweep_core.optimizers.base import RunSettings, UpdateRule
from optsweep_core.optimizers.state import State
from optsweep_core.optimizers.transforms import Recipe
from optsweep_core.optimizers.transforms.schedules import Schedule, schedule_of
from optsweep_core.optimizers.work import Evaluate
from optsweep_core.problems.base import Evaluation, Objective
from optsweep_core.problems.oracle import Oracle


class Prepared:
    """Stands for a problem. It gives a prepared evaluation once, if that is the one asked for."""

    def __init__(self, problem: Objective) -> None:
        self._problem = problem
        self.ready: tuple[Vector, Evaluation] | None = None
        """A point, and its evaluation on the rows of the update that is under way."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._problem, name)

    def evaluate(self, weights: Vector) -> Evaluation:
        return self._taken(weights) or self._problem.evaluate(weights)

    def evaluate_batch(self, weights: Vector, chosen: Vector, size: int) -> Evaluation:
        return self._taken(weights) or self._problem.evaluate_batch(weights, chosen, size)

    def _taken(self, weights: Vector) -> Evaluation | None:
        ready, self.ready = self.ready, None
        return ready[1] if ready and (ready[0] is weights or (ready[0] == weights).all()) else None


class Follower(NamedTuple):
    optimizer: UpdateRule[Any]
    state: State
    schedule: Schedule
    problem: Prepared
    scores_its_weights: bool

    @classmethod
    def begun(cls, kind: Any, problem: Objective, settings: RunSettings, rate: float) -> "Follower":
        prepared: Any = Prepared(problem)
        optimizer = kind(Oracle(prepared), settings)
        state = optimizer.start(problem.device.put(problem.start.copy()), rate)
        schedule = schedule_of(settings.recipe, rate, optimizer.total_updates())
        # It asks for each evaluation that it wants, even one that the trace has made.
        shared, optimizer.shares_record = optimizer.shares_record, False
        return cls(optimizer, state, schedule, prepared, shared)


class Lockstep(UpdateRule[State]):
    """Its own state is only a copy of its members' weights."""

    def __init__(self, oracle: Oracle, members: Sequence[Follower]) -> None:
        super().__init__(oracle, replace(members[0].optimizer.settings, recipe=Recipe()))
        self.members = members
        self.shares_record = all(member.scores_its_weights for member in members)

    def initial_state(self, weights: Vector, rate: Number) -> State:
        return State(self.device.xp.stack([member.state.weights for member in self.members]))

    def update(self, state: State, here: Evaluation, rate: Number, evaluate: Evaluate) -> None:
        for member, point, loss, gradient in zip(self.members, state.weights, *here, strict=True):
            optimizer, own = member.optimizer, member.state
            # Only an optimizer that evaluates by itself can have moved before it asks.
            asked_at = point if optimizer.evaluates_by_itself else own.weights
            member.problem.ready = asked_at, (loss, gradient)
            optimizer.update_on(own, evaluate.chosen, evaluate.size, member.schedule)
            point[...] = own.weights

    def scored_point(self, state: State) -> Vector:
        if self.shares_record:
            return state.weights
        return self.device.xp.stack([one.optimizer.scored_point(one.state) for one in self.members])
