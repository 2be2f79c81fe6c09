"""Shortens a gradient as `torch.nn.utils.clip_grad_norm_` does."""

from optsweep_core.devices.base import Device
from optsweep_core.problems.base import Evaluation

# Torch adds this to the norm.
NORM_FLOOR = 1e-6


def clip(evaluation: Evaluation, longest: float, device: Device) -> Evaluation:
    """In place. On a GPU the factor stays a tensor, so that the host need not wait for it."""
    gradient = evaluation[1]
    factor = longest / (device.norm(gradient) + NORM_FLOOR)
    if isinstance(factor, float):
        gradient *= min(factor, 1.0)
    else:
        device.scale(gradient, factor.clip(max=1.0)[..., None])
    return evaluation
