"""Finds out by trial whether a user's torch model needs any precautions.

A model that looks at no mode, draws no random number and keeps no state gives an update and the
trace the same evaluation, so one serves both. Any doubt counts against it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map_only

from optsweep_core.problems.generators import generator_states


class Findings(NamedTuple):
    has_modes: bool
    changes_input: bool


class _WatchedMode:
    """Stands in for a layer's `training`, and notes whether anything looks at it."""

    seen = False

    def __bool__(self) -> bool:
        self.seen = True
        return True

    def __eq__(self, other: object) -> bool:
        return bool(self) == other


def try_out(module: nn.Module | None, loss: Callable[[Any], float], batch: Any) -> Findings:
    """The caller must restore the modes, the buffers and the random streams."""
    layers = list(module.modules()) if module is not None else []
    buffers = list(module.buffers()) if module is not None else []
    before, changes_input = _state(buffers), False

    def loss_in(mode: Any) -> float:
        nonlocal changes_input
        for layer in layers:
            layer.training = mode
        given = tree_map_only(torch.Tensor, torch.clone, batch)
        value = loss(given)
        changes_input |= _contents(given) != _contents(batch) or any(
            part._version for part in tree_leaves(given) if isinstance(part, torch.Tensor)
        )
        return value

    alike = loss_in(False) == loss_in(True)
    buffers = list(module.buffers()) if module is not None else []
    if not alike or _state(buffers) != before:
        return Findings(True, changes_input)
    try:
        loss_in(mode := _WatchedMode())
    except Exception:  # Compiled code takes nothing but a true bool.
        return Findings(True, changes_input)
    return Findings(mode.seen, changes_input)


def _state(buffers: list[torch.Tensor]) -> Any:
    on_gpu = torch.cuda.get_rng_state() if torch.cuda.is_initialized() else None
    versions = [(id(buffer), buffer._version) for buffer in buffers]
    return generator_states(), _contents([torch.get_rng_state(), on_gpu]), versions


def _contents(tensors: Any) -> list[int]:
    """A hash of each tensor's bytes, by which NaN equals NaN."""
    parts = (part for part in tree_leaves(tensors) if isinstance(part, torch.Tensor))
    return [hash(part.detach().cpu().numpy().tobytes()) for part in parts]
