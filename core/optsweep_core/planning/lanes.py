"""Sorts runs into lanes by what they need of a worker, and refuses any that no slot could hold."""

import itertools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from optsweep_core.domain.errors import Invalid
from optsweep_core.domain.limits import size_text
from optsweep_core.domain.options import field_names, option_rules
from optsweep_core.domain.runs.scheduling import Lane
from optsweep_core.domain.service.datasets import Dataset
from optsweep_core.domain.specs.grid import Grid, Method, ModelChoice, most_steps
from optsweep_core.domain.values import Scalar
from optsweep_core.models import model_facts
from optsweep_core.optimizers import optimizer_facts
from optsweep_core.planning.memory import DataShape, TableShape, estimate_bytes

# Runs up to this size share a lane. Larger ones have a lane for each power of two.
SMALL_RUN_BYTES = 2**29
SHAPE_FACTORS = field_names(DataShape)
_shape_of = operator.itemgetter(*SHAPE_FACTORS)


class Round:
    """Runs that join a sweep together, each with its lane."""

    def __init__(
        self,
        grids: Sequence[Grid],
        datasets: Mapping[str, Dataset],
        slot_bytes: Mapping[str, int],
        earlier_lanes: Iterable[Lane] = (),
    ) -> None:
        """`slot_bytes` is the most memory that a slot has, by device."""
        self._datasets, self._slot_bytes = datasets, slot_bytes
        self.grids, self.lanes = grids, list(earlier_lanes)
        self.total = sum(grid.total for grid in grids)
        self._known: dict[Any, dict[Any, int]] = {}
        self._lane_numbers = [self._sort(grid) for grid in grids]

    def lanes_of(self, grid_number: int, shared: dict[str, Any]) -> list[list[int]]:
        """At one point of a grid's shared factors: the lane of each model under each method."""
        return self._lane_numbers[grid_number][_shape_of(shared)]

    def _sort(self, grid: Grid) -> dict[tuple[Any, ...], list[list[int]]]:
        shapes = itertools.product(*(grid.levels[name] for name in SHAPE_FACTORS))
        return {
            shape: [self._sort_methods(grid, DataShape(*shape), model) for model in grid.models]
            for shape in shapes
        }

    def _sort_methods(self, grid: Grid, shape: DataShape, model: ModelChoice) -> list[int]:
        # The estimate never sees a rate, so methods that differ in nothing else share a lane.
        known, numbers = self._known.setdefault((shape, model[:-1]), {}), []
        for method in grid.methods:
            if (key := (method.optimizer, most_steps(method), method.batch_size)) not in known:
                known[key] = self._place(self._need(grid, shape, model, method))
            numbers.append(known[key])
        return numbers

    def _need(self, grid: Grid, shape: DataShape, model: ModelChoice, method: Method) -> Lane:
        dataset = self._datasets.get(shape.dataset or "")
        info = grid.optimizers[method.optimizer_name]
        model_info = grid.model_infos[model.model_name]
        table = (
            None
            if dataset is None
            else TableShape(
                dataset.n_samples, dataset.n_features, dataset.n_classes, dataset.n_entries
            )
        )

        def need_with(options: Mapping[str, Scalar]) -> int:
            return estimate_bytes(
                shape,
                table,
                model_facts(model_info).with_options(options),
                optimizer_facts(info),
                method.optimizer_options,
                most_steps(method),
                method.batch_size,
            )

        if (need := need_with(model.model_options)) > (most := self._slot_bytes[shape.device]):
            size = f"{shape.n_samples or 0:,} × {shape.n_features or 0:,}"
            field, remedy = "dataset" if dataset else "n_samples", "Use fewer samples or features"
            # The model is to blame if one of its options, put back to its default, would do.
            for name, rule in option_rules(model_facts(model_info)).items():
                if (
                    name in model.model_options
                    and need_with(model.model_options | {name: rule.default}) <= most
                ):
                    field, remedy = name, f"Give the model a smaller {name}"
                    break
            raise Invalid(
                f"{method.optimizer} on {dataset.name if dataset else size} ({model.model}, "
                f"{shape.dtype}) needs {size_text(need)} of memory, and the largest "
                f"{shape.device} slot has {size_text(most)}",
                field=field,
                fix=f"{remedy}, or start a worker with more memory a slot",
            )
        plugin, model_plugin = (
            one.plugin_key if one.plugin else None for one in (info, model_info)
        )
        return Lane(shape.device, plugin, need, model_plugin)

    def _place(self, need: Lane) -> int:
        """The number of this need's lane. A lane asks for the most that any of its runs do."""
        for number, lane in enumerate(self.lanes):
            if _lane_class(lane) == _lane_class(need):
                self.lanes[number] = max(lane, need, key=lambda one: one.memory_bytes)
                return number
        self.lanes.append(need)
        return len(self.lanes) - 1


def _lane_class(lane: Lane) -> Lane:
    return lane._replace(memory_bytes=max(lane.memory_bytes, SMALL_RUN_BYTES).bit_length())
