"""Drives a user's `torch.optim.Optimizer`, in whichever style its step is written.

A step may read the gradients that its parameters hold, call the closure, or do both. Nothing tells
which in advance. So the gradients at the weights are always there, and are paid for once used.
"""

import inspect
import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from optsweep_core.datasets.streams import Stream
from optsweep_core.devices.base import Number, Vector
from optsweep_core.optimizers.base import Evaluate
from optsweep_core.optimizers.torch_adapter import TorchOptimizer, TorchState
from optsweep_core.problems.base import Evaluation

# What learns nothing of a gradient's values: its description, and the work of `zero_grad`.
BLIND = {
    *("shape", "size", "ndim", "dim", "numel", "dtype", "device", "is_sparse", "is_complex"),
    *("zeros_like", "grad_fn", "detach_", "requires_grad_", "zero_", "_foreach_zero_"),
}


class WatchedGradient(torch.Tensor):
    """A gradient that reports when its values are first used."""

    on_use: Callable[[], None]

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        if name not in BLIND:
            for value in tree_leaves((args, kwargs)):
                if isinstance(value, cls):
                    value.on_use()
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **kwargs)


@dataclass
class PluginState(TorchState):
    """A plug-in may draw from the global generators, so they are part of its state."""

    def snapshot(self) -> dict[str, Any]:
        on_gpu = torch.cuda.get_rng_state() if self.parameters[0].is_cuda else None
        generators = torch.get_rng_state(), on_gpu, np.random.get_state(), random.getstate()
        return super().snapshot() | {"generators": generators}

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        on_cpu, on_gpu, numpys, pythons = saved["generators"]
        torch.set_rng_state(on_cpu)
        if on_gpu is not None:
            torch.cuda.set_rng_state(on_gpu)
        np.random.set_state(numpys)
        random.setstate(pythons)


class PluginOptimizer(TorchOptimizer):
    """`plugins.loading` makes a subclass of this for each class of a user's."""

    users_class: ClassVar[Any]
    evaluates_by_itself = True

    @classmethod
    def torch_class(cls) -> Any:
        return cls.users_class

    def initial_state(self, weights: Vector, rate: Number) -> PluginState:
        # Some optimizers draw from the global generators, but no result may depend on order.
        # A user's model has just seeded them, and its dropout must see the stream of a plain loop.
        if not self.oracle.problem.seeds_generators:
            (own,) = Stream.BATCHES.generator(self.settings.seed).spawn(1)
            seed = int(own.integers(2**32))
            for reseed in (torch.manual_seed, np.random.seed, random.seed):
                reseed(seed)
        state = PluginState(**vars(super().initial_state(weights, rate)))
        self._flat, self._views = torch.as_tensor(weights), self.split(weights)
        self._takes_closure = bool(inspect.signature(state.optimizer.step).parameters)
        # A schedule-free method takes gradients at one point in train mode, and its answer is
        # another, which it puts in the parameters in eval mode.
        self._has_modes = callable(getattr(state.optimizer, "eval", None))
        self._call_if_present(state, "train")
        return state

    def scored_point(self, state: TorchState) -> Vector:
        if not self._has_modes:
            return state.weights
        training_point = self._flat.clone()
        self._call_if_present(state, "eval")
        scored = self.device.xp.asarray(state.weights, copy=True)
        self._call_if_present(state, "train")
        # The way there and back rounds, and taking a record must not change the run.
        self._flat.copy_(training_point)
        return scored

    def call_step(self, state: TorchState, here: Evaluation, evaluate: Evaluate) -> None:
        oracle = self.oracle
        # Whether `here`, which was made for the trace, is also what this update needs.
        recorded = self.settings.batch_size is None and not (
            self._has_modes or oracle.problem.has_modes
        )
        if not self._takes_closure:
            if recorded:
                oracle.charge_record()
            self.set_gradients(state, self.gradients(here if recorded else evaluate(state.weights)))
            state.optimizer.step()
        elif recorded:
            self._step_with_closure(state, here, oracle.charge_record, evaluate)
        else:
            offered, cost = oracle.evaluate_uncounted(lambda: evaluate(state.weights))
            self._step_with_closure(state, offered, lambda: oracle.charge(cost), evaluate)
        self._collect(state)

    def _step_with_closure(
        self, state: TorchState, offered: Evaluation, charge: Callable[[], None], evaluate: Evaluate
    ) -> None:
        """`offered` is the evaluation at the weights. The closure's first call gives it again if
        they have not moved, so a method pays for one evaluation in either style."""
        start, calls = self._flat.clone(), 0
        watched = [part.as_subclass(WatchedGradient) for part in self.gradients(offered)]

        def charge_once() -> None:
            if watched:
                charge()
            while watched:
                watched.pop().__class__ = torch.Tensor  # type: ignore[assignment]

        def closure() -> Any:
            nonlocal calls
            calls += 1
            self._collect(state)
            if calls == 1 and torch.equal(start, self._flat):
                charge_once()
                return self.closure_result(state, offered)
            return self.closure_result(state, evaluate(state.weights))

        for part in watched:
            part.on_use = charge_once
        with torch._C.DisableTorchFunctionSubclass():
            self.set_gradients(state, watched)
        state.optimizer.step(closure)
        # Compiled code can read a tensor unseen, so a step that asked for no other has used this.
        if not calls:
            charge_once()

    def gradients(self, evaluation: Evaluation) -> list[torch.Tensor]:
        """Copies, since a plug-in may work on its gradients in place."""
        return [part.clone() for part in super().gradients(evaluation)]

    def _call_if_present(self, state: TorchState, name: str) -> None:
        if callable(method := getattr(state.optimizer, name, None)):
            method()
            self._collect(state)

    def _collect(self, state: TorchState) -> None:
        """An optimizer that assigns to `.data` cuts a parameter loose from the weights."""
        for parameter, view in zip(state.parameters, self._views, strict=True):
            if parameter.data_ptr() != view.data_ptr():
                view.copy_(parameter.detach())
