"""Asks each optimizer and model of a grid whether its runs can work."""

import itertools

from optsweep_core.domain.service.datasets import Dataset
from optsweep_core.domain.specs.grid import Grid
from optsweep_core.models import MODELS
from optsweep_core.models.base import Model
from optsweep_core.optimizers import optimizer_facts


def model_kinds(grid: Grid) -> list[type[Model]]:
    return [MODELS[name] for name in dict.fromkeys(model.model_name for model in grid.models)]


def check_pairings(grid: Grid) -> None:
    """Raise `Invalid`, with the reason, if some run of the grid cannot work."""
    kinds = {name: optimizer_facts(info) for name, info in grid.optimizers.items()}
    settings = list(itertools.product(model_kinds(grid), grid.levels["device"]))
    for method in grid.methods:
        for model, device in settings:
            kinds[method.optimizer_name].check(method, model, device)


def check_dataset(grid: Grid, dataset: Dataset) -> None:
    """Raise `Invalid` if some run of the grid cannot work on this data set."""
    for model in model_kinds(grid):
        model.check_dataset(dataset)
