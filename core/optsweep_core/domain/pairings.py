"""Combinations of optimizer, model, data and batches that cannot work."""

from optsweep_core.domain.datasets import Dataset
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.grid import Grid, Method


def check_pairings(grid: Grid) -> None:
    """Raise `Invalid`, with the reason, if some run of the grid cannot work."""
    kinds = {
        (method.optimizer, method.lr is None, method.batch_size is None): method
        for method in grid.methods
    }
    for method in kinds.values():
        _check_options(method)
        _check_setting(method, grid)


def check_dataset(grid: Grid, dataset: Dataset) -> None:
    """Raise `Invalid` if some run of the grid cannot work on this data set."""
    if "logistic" in grid.levels["model"] and not dataset.binary_target:
        raise Invalid(
            f"logistic needs a target of exactly two values, which {shown(dataset.name)} lacks",
            field="model",
            fix="Use least_squares or mlp, or upload the data with a two-valued target",
        )


def _check_options(method: Method) -> None:
    name, options = method.optimizer_name, method.optimizer_options
    if name == "momentum" and options["nesterov"] and options["dampening"]:
        cause = "Nesterov's momentum is not defined with dampening"
        raise Invalid(cause, field="optimizer.dampening", fix="Remove one of the two")
    if name == "nesterov" and options["schedule"] == "convex":
        if options["beta"] is not None:
            cause = "the convex schedule sets β itself"
            raise Invalid(cause, field="optimizer.beta", fix="Give each its own nesterov entry")
        if method.batch_size is not None and method.lr is None:
            cause = "no step is safe for the convex schedule with batches, whose noise it piles up"
            raise Invalid(cause, field="lr", fix="Give a rate, or use the constant schedule")


def _check_setting(method: Method, grid: Grid) -> None:
    info = grid.optimizers[method.optimizer_name]
    if info.batches == "never" and method.batch_size is not None:
        raise Invalid(
            f"{info.name} compares successive gradients or needs exact ones, so takes no batches",
            field="batch_size",
            fix="Set it for the other optimizers alone, as in {name: sgd, batch_size: 32}",
        )
    if info.batches == "always" and "cuda" in grid.levels["device"]:
        cause = f"{info.name} updates after every row, which leaves a GPU nothing to do in parallel"
        raise Invalid(cause, field="device", fix="Run it on the cpu")
    if info.name == "newton" and "mlp" in grid.levels["model"]:
        cause = "a network's Hessian is indefinite, so Newton's step may climb"
        raise Invalid(cause, field="optimizer", fix="Use bfgs or lbfgs with the mlp")
    if info.plugin and info.default_lr is None and method.lr is None:
        cause = f"{info.name} has no default rate for auto to take"
        raise Invalid(cause, field="lr", fix="Give one, such as lr: 0.01")
