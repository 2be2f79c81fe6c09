"""Asks each optimizer and model of a grid whether its runs can work."""

import itertools

from optsweep_core.datasets.splits import Split
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.service.datasets import Dataset
from optsweep_core.domain.specs.factors import HELD_OUT
from optsweep_core.domain.specs.grid import Grid
from optsweep_core.models import model_facts
from optsweep_core.models.base import Model
from optsweep_core.optimizers import optimizer_facts


def model_kinds(grid: Grid) -> list[type[Model]]:
    return list(map(model_facts, grid.model_infos.values()))


def check_pairings(grid: Grid) -> None:
    """Raise `Invalid`, with the reason, if some run of the grid cannot work."""
    kinds = {name: optimizer_facts(info) for name, info in grid.optimizers.items()}
    settings = list(itertools.product(model_kinds(grid), grid.levels["device"]))
    for method in grid.methods:
        for model, device in settings:
            kinds[method.optimizer_name].check(method, model, device)
    _check_split(grid, min(filter(None, grid.levels["n_samples"]), default=None))


def check_dataset(grid: Grid, dataset: Dataset) -> None:
    """Raise `Invalid` if some run of the grid cannot work on this data set."""
    for model in model_kinds(grid):
        model.check_dataset(dataset)
    _check_split(grid, dataset.n_samples)
    if dataset.n_entries is None:
        return
    is_sparse, fix = f"{shown(dataset.name)} is sparse", "or upload the data with storage=dense"
    if "cuda" in grid.levels["device"]:
        raise Invalid(f"{is_sparse}, and so trains on a CPU", field="device", fix=f"Use cpu, {fix}")
    for name, info in grid.optimizers.items():
        if optimizer_facts(info).uses_hessian:
            cause = f"{is_sparse}, and the Hessian that {name} needs is not"
            raise Invalid(cause, field="optimizer", fix=f"Use lbfgs, {fix}")


def _check_split(grid: Grid, n_samples: int | None) -> None:
    validation, test = (max(grid.levels[name]) for name in HELD_OUT)
    if validation + test >= 1:
        cause = "with `test`, it holds out every row"
        raise Invalid(cause, field="validation", fix="Keep their sum below 1")
    for info in grid.model_infos.values():
        if (validation or test) and not (info.uses_data or info.plugin):
            cause, field = f"{info.name} has no rows to hold out", HELD_OUT[not validation]
            raise Invalid(cause, field=field, fix="Remove it")
    if n_samples:
        Split(validation, test, seed=0).sizes(n_samples)
