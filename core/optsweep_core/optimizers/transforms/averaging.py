"""Averages the points after each update, as `torch.optim.swa_utils.AveragedModel` does."""

from optsweep_core.devices.base import Device
from optsweep_core.optimizers.state import State
from optsweep_core.optimizers.transforms import Recipe


def add_to_average(recipe: Recipe, device: Device, state: State) -> None:
    """The start is no part of either average: the first update's point replaces it."""
    is_uniform = recipe.ema_decay is None or state.updates == 1
    share = 1 / state.updates if is_uniform else 1 - (recipe.ema_decay or 0.0)
    state.average *= 1 - share
    device.add(state.average, share, state.weights)
