"""A user's loss, mapped by `torch.func.vmap` over a row of weights for each run."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn


class MappedLoss:
    """Code that vmap cannot follow raises an error. Code that has kept a parameter of its own
    would be wrong in silence, so compare some results with those of single runs first."""

    def __init__(
        self, loss: Callable[..., Any], subject: Any, parameters: Sequence[nn.Parameter]
    ) -> None:
        self._loss, self._subject, self._parameters = loss, subject, parameters
        numbers = {id(parameter): number for number, parameter in enumerate(parameters)}
        layers = subject.modules() if isinstance(subject, nn.Module) else ()
        # Finding these once spares most of what `functional_call` costs on a small model.
        self._places: list[tuple[Any, str, int]] = [
            (layer._parameters, name, numbers[id(parameter)])
            for layer in layers
            for name, parameter in layer._parameters.items()
            if id(parameter) in numbers
        ]

    def __call__(self, stack: torch.Tensor, batch: tuple[Any, ...]) -> torch.Tensor:
        def of_one_run(*tensors: torch.Tensor) -> Any:
            self._put(tensors)
            return self._loss(self._subject if self._places else tensors[0], *batch).reshape(())

        parts = stack.split([one.numel() for one in self._parameters], dim=1)
        shaped = (
            part.reshape(len(stack), *one.shape)
            for part, one in zip(parts, self._parameters, strict=True)
        )
        try:
            losses: torch.Tensor = torch.func.vmap(of_one_run)(*shaped)
        finally:
            self._put(self._parameters)
        return losses

    def _put(self, tensors: Sequence[torch.Tensor]) -> None:
        for holder, name, number in self._places:
            holder[name] = tensors[number]
