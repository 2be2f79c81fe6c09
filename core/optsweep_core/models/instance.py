"""One model on one data set: the problem that a group of runs shares."""

from functools import cached_property

from optsweep_core.datasets.cache import Cache
from optsweep_core.datasets.quadratic import Curvature
from optsweep_core.datasets.store import Data, open_data
from optsweep_core.datasets.uploaded import StoredTable
from optsweep_core.devices.base import Device
from optsweep_core.devices.cpu import CPU
from optsweep_core.domain.options import picked
from optsweep_core.domain.specs.factors import Factors
from optsweep_core.models.base import Model, ProblemOptions, Reference
from optsweep_core.problems.base import Problem, RowProblem


class Instance:
    """Each piece is built when a run first needs it, and kept for the runs that follow."""

    def __init__(self, model: Model, data: Data, options: ProblemOptions) -> None:
        self.model, self.data, self.options = model, data, options
        self._reduced: dict[bool, Problem] = {}

    @cached_property
    def reference(self) -> Reference:
        return self.model.reference(self.data, self.options)

    @cached_property
    def on_rows(self) -> RowProblem:
        return self.model.problem(self.data, self.options)

    def reduced(self, *, any_coordinates: bool) -> Problem:
        """With `any_coordinates`, the problem's weights may be a rotation of the model's."""
        if any_coordinates not in self._reduced:
            problem = self.model.reduced_problem(self.data, self.options, any_coordinates)
            self._reduced[any_coordinates] = problem
        return self._reduced[any_coordinates]

    @cached_property
    def row_smoothness(self) -> float:
        return self.on_rows.row_smoothness()

    @cached_property
    def estimated_smoothness(self) -> float:
        return self.on_rows.estimated_smoothness()

    @cached_property
    def data_curvature(self) -> Curvature:
        """That of least squares on this data, whatever the model."""
        return self.data.quadratic(0.0).curvature


def open_instance(
    kind: type[Model],
    factors: Factors,
    cache: Cache,
    table: StoredTable | None = None,
    device: Device = CPU,
) -> Instance:
    seed = factors.seed if kind.random_start else None
    options = picked(ProblemOptions, factors, seed=seed, device=device)
    model = kind(**factors.model_options)
    return cache.get(Instance, model, open_data(factors, cache, table), options)
