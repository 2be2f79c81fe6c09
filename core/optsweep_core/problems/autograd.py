"""A user's torch module or function, differentiated by autograd.

Its trainable parameters are made views of the one flat vector that optimizers move. So a frozen
parameter is left alone, and a shared one is there once.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import nn

from optsweep_core.devices.base import Device, Number, Vector
from optsweep_core.domain.authoring import Problem
from optsweep_core.domain.errors import Invalid
from optsweep_core.linalg.arrays import Array
from optsweep_core.problems.base import Evaluation, HessianProduct, TensorInfo
from optsweep_core.problems.probing import probed_smoothness
from optsweep_core.problems.torch_mapping import MappedLoss
from optsweep_core.problems.torch_modules import (
    has_batch_norm,
    recording,
    trained_tensors,
    twice_differentiable,
)
from optsweep_core.problems.torch_rows import TorchRows
from optsweep_core.problems.torch_trial import try_out
from optsweep_core.problems.users_code import UsersProblem

PROBED_ROWS, TRIAL_ROWS = 8, 2
Batch = tuple[Any, ...]


class AutogradProblem(UsersProblem):
    """`splits` is empty for a plain function. Records are taken `batch_size` rows at a time."""

    def __init__(
        self,
        written: Problem,
        splits: Mapping[str, TorchRows],
        device: Device,
        dtype: str,
        l2: float,
        batch_size: int | None,
    ) -> None:
        self.written, self._splits, self._batch_size = written, splits, batch_size
        self.device, self._place, kind = device, torch.device(device.place), getattr(torch, dtype)
        self._train = splits.get("train")
        self.n_samples = self._train.count if self._train else 1
        self._module: nn.Module | None = written.model
        if self._module is None:
            self._subject: Any = nn.Parameter(
                torch.as_tensor(written.start, dtype=kind).detach().to(self._place)
            )
            self._parameters = [self._subject]
        else:
            self._subject = self._module.to(self._place, kind).train()
            self._parameters = [one for one in self._module.parameters() if one.requires_grad]
        if not self._parameters:
            raise Invalid("it has no parameter to train", fix="Let one require a gradient")
        self._sizes = [one.numel() for one in self._parameters]
        self.start = torch.cat([one.detach().reshape(-1) for one in self._parameters]).cpu().numpy()
        self._bound: Vector = None
        if l2:
            # As in the built-in models, biases and the gains of norm layers are spared.
            shrunk = [one.ndim > 1 or self._module is None for one in self._parameters]
            self.penalty = device.put((l2 * np.repeat(shrunk, self._sizes)).astype(dtype))
        self.smallest_batch = 2 if has_batch_norm(self._module) else 1
        # This trial also lets torch set up what it needs, which no run should be timed for.
        with self._recording():
            self._bind(device.put(self.start))
            found = try_out(self._module, self._trial_loss, self._batch(slice(TRIAL_ROWS)))
        self.has_modes = found.has_modes or batch_size is not None
        self.stacks = not (found.has_modes or found.changes_input)
        for rows in splits.values():
            rows.needs_copies = found.changes_input

    def tensors(self) -> list[TensorInfo]:
        if self._module is not None:
            return trained_tensors(self._module)
        return [TensorInfo("weight", tuple(self._subject.shape), hidden=self._subject.ndim > 1)]

    def snapshot(self) -> dict[str, Any]:
        buffers = self._module.named_buffers() if self._module is not None else ()
        return super().snapshot() | {"buffers": dict(buffers)}

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        for name, buffer in saved["buffers"].items():
            self._subject.get_buffer(name).data = buffer

    def first_weights(self) -> Vector:
        """No copy is needed, since this problem serves a single run."""
        return self.device.put(self.start)

    def evaluate(self, weights: Vector) -> Evaluation:
        return self._evaluate(weights, [(1.0, self._batch(slice(None)))])

    def evaluate_batch(self, weights: Vector, chosen: Vector, size: int) -> Evaluation:
        batch = self._batch(torch.as_tensor(chosen, device=self._place))
        return self._evaluate(weights, [(len(chosen) / size, batch)])

    def evaluate_for_trace(self, weights: Vector) -> Evaluation:
        with self._recording():
            return self._evaluate(weights, self._batches(self._train))

    def hessian_at(self, weights: Vector, chosen: Vector = None, size: int = 1) -> HessianProduct:
        """Each product builds its graphs afresh, so that memory holds one batch's at a time."""

        def product(vector: Vector) -> Vector:
            with self._recording():
                parts = (self._with_graph(weights, *part) for part in self._batches(self._train))
                return sum(of_batch(vector) for _, of_batch in parts)

        return product

    def evaluate_with_hessian(
        self, weights: Vector, chosen: Vector, size: int
    ) -> tuple[Evaluation, HessianProduct]:
        """Both come from one graph, and so see the same dropout."""
        if chosen is None:
            return self._with_graph(weights, 1.0, self._batch(slice(None)))
        batch = self._batch(torch.as_tensor(chosen, device=self._place))
        return self._with_graph(weights, len(chosen) / size, batch)

    def _with_graph(
        self, weights: Vector, share: float, batch: Batch
    ) -> tuple[Evaluation, HessianProduct]:
        self._bind(weights)
        with twice_differentiable(self._module, self._place):
            loss = self._loss(batch)
            if self.penalty is not None:
                squares = torch.cat([one.reshape(-1) for one in self._parameters]).square()
                loss = loss + torch.as_tensor(self.penalty).dot(squares) / 2
            loss = loss * share
            gradient = self._derivative(loss, create_graph=True)

        def product(vector: Vector) -> Vector:
            if not gradient.requires_grad:
                return 0 * vector
            along = torch.as_tensor(vector)
            return self._plain(self._derivative(gradient, grad_outputs=along, retain_graph=True))

        number = loss.item() if self.device.xp is np else loss.detach()
        return (number, self._plain(gradient.clone())), product

    def _derivative(self, value: torch.Tensor, **options: Any) -> torch.Tensor:
        parts = torch.autograd.grad(value, self._parameters, materialize_grads=True, **options)
        return torch.cat([part.to_dense().reshape(-1) for part in parts])

    def _plain(self, tensor: torch.Tensor) -> Vector:
        return tensor.detach().numpy() if self.device.xp is np else tensor.detach()

    def scores(self, weights: Vector) -> dict[str, float]:
        found: dict[str, Any] = {}
        self._bind(weights)
        with self._recording(), torch.no_grad():
            for split in self._splits or ["train"]:
                rows = self._splits.get(split)
                functions: dict[str, Callable[..., Any]] = (
                    {} if split == "train" else {"loss": self.written.loss}
                )
                functions |= self.written.metrics
                for share, batch in self._batches(rows) if functions else ():
                    for name, function in functions.items():
                        value = self._one_number(function(self._subject, *batch), name).double()
                        key = f"{split}_{name}"
                        found[key] = found.get(key, 0.0) + share * value
        return {name: float(value) for name, value in found.items()}

    def estimated_smoothness(self) -> float:
        return probed_smoothness(partial(self._gradient_on_host, None), self.start)

    def row_smoothness(self) -> float:
        """From a few rows spread over the data."""
        rows = range(0, self.n_samples, math.ceil(self.n_samples / PROBED_ROWS))
        probes = (partial(self._gradient_on_host, slice(row, row + 1)) for row in rows)
        return max(probed_smoothness(probe, self.start) for probe in probes)

    def _gradient_on_host(self, rows: slice | None, point: Array) -> Array:
        weights = self.device.put(point)
        if rows is None:
            return self.device.get(self.evaluate_for_trace(weights)[1])
        with self._recording():
            return self.device.get(self._evaluate(weights, [(1.0, self._batch(rows))])[1])

    def _batch(self, chosen: Any) -> Batch:
        return self._train.batch(chosen) if self._train else ()

    def _batches(self, rows: TorchRows | None) -> Iterator[tuple[float, Batch]]:
        return rows.batches(self._batch_size) if rows else iter([(1.0, ())])

    def _bind(self, weights: Vector) -> None:
        if weights is not self._bound:
            self._bound = weights
            parts = torch.as_tensor(weights).split(self._sizes)
            for parameter, part in zip(self._parameters, parts, strict=True):
                parameter.data = part.view(parameter.shape)

    def _evaluate(self, weights: Vector, batches: Iterable[tuple[float, Batch]]) -> Evaluation:
        """Each batch counts by its share. Autograd adds their gradients into one flat vector."""
        if weights.ndim > 1:
            return self._evaluate_stack(weights, batches)
        self._bind(weights)
        # Unlike `zeros_like`, this takes up no memory until the backward pass has freed some.
        gradient = self.device.xp.zeros(len(weights), dtype=weights.dtype, device=weights.device)
        shares = 0.0
        total: Number = 0.0
        parts = torch.as_tensor(gradient).split(self._sizes)
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.grad = part.view(parameter.shape)
        # Torch's own optimizers call their closures with gradients off.
        with torch.enable_grad():
            for share, batch in batches:
                loss = self._loss(batch) if share == 1 else self._loss(batch) * share
                loss.backward()
                total += loss.item() if self.device.xp is np else loss.detach()
                shares += share
        for parameter in self._parameters:
            parameter.grad = None
        if self.penalty is not None:
            pull = self.penalty * weights * shares
            total += self.device.widened(pull.dot(weights)) / 2
            gradient += pull
        return total, gradient

    def _evaluate_stack(
        self, weights: Vector, batches: Iterable[tuple[float, Batch]]
    ) -> Evaluation:
        """No run's loss depends on another's weights, so one backward pass serves their sum."""
        stack = torch.as_tensor(weights).detach().requires_grad_()
        total = torch.zeros(len(stack), dtype=torch.float64, device=self._place)
        with torch.enable_grad():
            for share, batch in batches:
                losses = self._mapped(stack, batch)
                if self.penalty is not None:
                    losses = losses + stack.square() @ torch.as_tensor(self.penalty) / 2
                losses.backward(torch.full_like(losses, share))
                total += share * losses.detach()
        assert stack.grad is not None
        return self._plain(total), self._plain(stack.grad)

    @cached_property
    def _mapped(self) -> MappedLoss:
        return MappedLoss(self.written.loss, self._subject, self._parameters)

    def _loss(self, batch: Batch) -> torch.Tensor:
        loss = self._one_number(self.written.loss(self._subject, *batch), "loss")
        if not loss.requires_grad:
            fix = "Compute it with torch from its first argument, and do not detach it"
            raise Invalid("its loss does not depend on the parameters", fix=fix)
        return loss

    def _trial_loss(self, batch: Batch) -> float:
        return float(self._evaluate(self._bound, [(1.0, batch)])[0])

    def _one_number(self, value: Any, name: str) -> torch.Tensor:
        number = (
            value if isinstance(value, torch.Tensor) else torch.tensor(value, dtype=torch.float64)
        )
        if number.numel() != 1:
            cause = f"its {name} has the shape {tuple(number.shape)}"
            raise Invalid(cause, fix="Return one number: the mean over the batch")
        return number.reshape(())

    def _recording(self) -> AbstractContextManager[None]:
        return recording(self._module, self._place)
