"""Tries each kind of run once on a tiny problem, so that no real run is timed while compiling."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array

from optsweep_core.datasets.cache import Cache
from optsweep_core.datasets.uploaded import StoredTable
from optsweep_core.devices.base import Device
from optsweep_core.domain.options import option_rules
from optsweep_core.domain.runs.records import RunInput
from optsweep_core.domain.specs.factors import FACTORS, Factors
from optsweep_core.domain.values import Rule, Scalar
from optsweep_core.models import MODELS
from optsweep_core.models.base import Model
from optsweep_core.models.instance import Instance, open_instance
from optsweep_core.optimizers.gradient_descent import LARGEST_COMPILED_BATCH
from optsweep_core.planning.replay import problem_rows
from optsweep_core.training.run import OptimizerClass, run

TINY_RUN = {name: rule.default for name, rule in FACTORS.items()} | {
    "n_samples": 2 * LARGEST_COMPILED_BATCH,
    "n_features": 2,
    "condition_number": 2.0,
    "engine": "rows",
    "steps": 1,
    "lr": 1e-3,
    "ema_decay": None,
}
FrozenOptions = tuple[tuple[str, Scalar], ...]


def warm_up(factors: Factors, kind: OptimizerClass, instance: Instance) -> None:
    """A user's model is not built for this. Its optimizer is tried on a built-in one instead."""
    model, data = type(instance.model), instance.data
    model_options = (
        _with_default_numbers(factors.model_options, option_rules(model))
        if not model.runs_users_code
        else ()
    )
    if model.runs_users_code:
        hidden = kind.info.needs_hidden_matrices
        model = next(one for one in MODELS.values() if one.may_have_hidden_layers == hidden)
    size = kind.batch_rows(factors.batch_size, data.n_samples)
    if size is not None:
        size = 1 if size <= LARGEST_COMPILED_BATCH else LARGEST_COMPILED_BATCH + 1
    # Nothing says which of a plug-in's defaults go with which of its switches.
    rules = {} if kind.info.plugin else kind.info.options
    options = _with_default_numbers(factors.optimizer_options, rules)
    if factors.clip_norm:  # This takes SGD off its kernel, as a large batch does.
        size = size and LARGEST_COMPILED_BATCH + 1
    n_classes = min(data.n_classes, 3) if model.targets.classes else 2
    # Whatever goes wrong here will go wrong again in the run itself, and be reported there.
    with suppress(Exception):
        _run_once(
            model,
            model_options,
            kind,
            options,
            factors.dtype,
            size,
            instance.options.device,
            n_classes,
            data.sparse,
        )


def _with_default_numbers(
    options: Mapping[str, Scalar], rules: Mapping[str, Rule]
) -> FrozenOptions:
    """A switch or a word may lead to other code. A number does not, so one trial serves all."""
    return tuple(
        (
            name,
            rules[name].default
            if name in rules and rules[name].type in ("int", "float")
            else value,
        )
        for name, value in options.items()
    )


@lru_cache(maxsize=1024)
def _run_once(
    model: type[Model],
    model_options: FrozenOptions,
    kind: OptimizerClass,
    options: FrozenOptions,
    dtype: str,
    batch_size: int | None,
    device: Device,
    n_classes: int,
    sparse: bool,
) -> None:
    chosen = {
        "model_name": model.name,
        "model_options": dict(model_options),
        "optimizer": kind.info.name,
        "optimizer_name": kind.info.name,
        "optimizer_options": dict(options),
        "dtype": dtype,
        "batch_size": batch_size,
        "n_classes": n_classes,
    }
    factors, table = Factors.model_validate(TINY_RUN | chosen), None
    if sparse:
        rows = problem_rows(factors)
        matrix = csr_array(np.column_stack([rows["X"], rows["y"]]).astype(np.float64))
        factors = factors.model_copy(update={"dataset": "tiny"})
        table = StoredTable("", matrix.copy)
    run(RunInput(factors), kind, open_instance(model, factors, Cache(), table, device))
