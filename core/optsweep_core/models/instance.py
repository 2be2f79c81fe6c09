"""One model on one data set: the problem that a group of runs shares."""

from functools import cached_property

from optsweep_core.datasets.cache import Cache
from optsweep_core.datasets.data import Data
from optsweep_core.datasets.quadratic import Curvature
from optsweep_core.datasets.store import open_data, split_of
from optsweep_core.datasets.uploaded import StoredTable
from optsweep_core.devices.base import Device
from optsweep_core.devices.cpu import CPU
from optsweep_core.domain.options import picked
from optsweep_core.domain.specs.factors import Factors
from optsweep_core.models.base import Model, ProblemOptions, Reference, Scorer
from optsweep_core.problems.base import Objective


class Instance:
    """Each piece is built when a run first needs it, and kept for the runs that follow."""

    def __init__(self, model: Model, data: Data, options: ProblemOptions) -> None:
        self.model, self.data, self.options = model, data, options
        self._reduced: dict[bool, Objective] = {}

    @cached_property
    def reference(self) -> Reference:
        if self.model.runs_users_code:
            return self.model.reference_of(self.on_rows)
        return self.model.reference(self.data, self.options)

    @property
    def n_samples(self) -> int:
        return self.on_rows.n_samples if self.model.runs_users_code else self.data.n_samples

    @cached_property
    def scorer(self) -> Scorer | None:
        return self.model.scorer(self.data, self.options, lambda: self.on_rows)

    @cached_property
    def on_rows(self) -> Objective:
        problem = self.model.problem(self.data, self.options)
        problem.start *= self.options.init_scale
        return problem

    def reduced(self, *, any_coordinates: bool) -> Objective:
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
    def data_curvature(self) -> Curvature | None:
        """That of least squares on this data, whatever the model."""
        return self.data.curvature(0.0)


def open_instance(
    kind: type[Model],
    factors: Factors,
    cache: Cache,
    table: StoredTable | None = None,
    device: Device = CPU,
) -> Instance:
    model = kind.with_options(factors.model_options)
    seed = factors.seed if kind.random_start else None
    if not kind.runs_users_code:
        options = picked(
            ProblemOptions, factors, seed=seed, device=device, batch_size=None, split=None
        )
        return cache.get(Instance, model, open_data(factors, kind.targets, cache, table), options)
    # Such code may keep any state, so no run inherits another's. They still share the data.
    cache.forget(Instance)
    options = picked(ProblemOptions, factors, seed=seed, device=device, split=split_of(factors))
    return Instance(model, open_data(factors, kind.targets, cache, table), options)
