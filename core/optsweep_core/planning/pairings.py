"""Asks each optimizer and model of a grid whether its runs can work."""

import itertools
from typing import Any

from optsweep_core.datasets.splits import Split
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.limits import Limits
from optsweep_core.domain.service.datasets import Dataset
from optsweep_core.domain.specs.factors import FACTORS, HELD_OUT, Controls
from optsweep_core.domain.specs.grid import Grid, Method, most_steps
from optsweep_core.domain.text.labels import listed
from optsweep_core.metrics import METRICS
from optsweep_core.models import model_facts
from optsweep_core.models.base import Model
from optsweep_core.optimizers import OPTIMIZERS, optimizer_facts
from optsweep_core.optimizers.base import Optimizer, Transform


def model_kinds(grid: Grid) -> list[type[Model]]:
    return list(map(model_facts, grid.model_infos.values()))


def check_pairings(grid: Grid) -> None:
    """Raise `Invalid`, with the reason, if some run of the grid cannot work."""
    kinds = {name: optimizer_facts(info) for name, info in grid.optimizers.items()}
    settings = list(itertools.product(model_kinds(grid), grid.levels["device"]))
    for method in grid.methods:
        for model, device in settings:
            kinds[method.optimizer_name].check(method, model, device)
        _check_recipe(method, kinds[method.optimizer_name])
    for model in model_kinds(grid):
        if model.starts_at_zero and grid.levels["init_scale"] != (1.0,):
            cause = f"{model.name} starts at zero, which no scale changes"
            raise Invalid(cause, field="init_scale", fix="Remove it, or use a network")
    _check_split(grid, min(filter(None, grid.levels["n_samples"]), default=None))


def check_records(grid: Grid, controls: Controls, limits: Limits) -> None:
    """Raise `Invalid` if no run could take what is to be recorded, or if it is too much."""
    kinds = [optimizer_facts(info) for info in grid.optimizers.values()]
    for name in controls.record:
        if METRICS[name].needs_preconditioner and not any(kind.preconditions for kind in kinds):
            able = listed((n for n, kind in OPTIMIZERS.items() if kind.preconditions), last="or")
            raise Invalid(f"none of these optimizers has {name}", field="record", fix=f"Add {able}")
    if (every := controls.record_every or 1) >= 1:
        return
    batched = [
        m
        for m in grid.methods
        if m.batch_size or grid.optimizers[m.optimizer_name].batches == "always"
    ]
    if not batched:
        cause = "a full batch has no points within an epoch"
        raise Invalid(cause, field="record_every", fix="Give a `batch_size`, or a whole number")
    if (points := max(map(most_steps, batched)) / every) > limits.max_steps:
        cause = f"a run would have {points:,.0f} points, and the limit is {limits.max_steps:,}"
        raise Invalid(cause, field="record_every", fix="Give a larger share")


def _check_recipe(method: Method, kind: type[Optimizer[Any]]) -> None:
    asked: list[tuple[Transform, str, bool]] = [
        ("schedule", "lr_schedule", method.lr_schedule != FACTORS["lr_schedule"].default),
        ("schedule", "warmup", method.warmup > 0),
        ("clipping", "clip_norm", method.clip_norm is not None),
        ("averaging", "averaging", method.averaging != FACTORS["averaging"].default),
    ]
    for transform, factor, is_used in asked:
        if is_used and (reason := kind.why_not(transform, method.optimizer_options)):
            cause = f"it has no meaning for {method.optimizer}, since {reason}"
            raise Invalid(cause, field=factor, fix="Set it in the other optimizers' entries alone")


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
