"""Drives a user's `torch.optim.Optimizer`, in whichever style its step is written.

A step may read the gradients that its parameters hold, call the closure, or do both. Nothing tells
which in advance. So the gradients at the weights are always there, and are paid for once used.
"""

import inspect
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from optsweep_core.training.devices import Vector
from optsweep_core.training.optimizers.stock import Stock
from optsweep_core.training.oracle import Cost
from optsweep_core.training.problems.base import Evaluation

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


class PlugIn(Stock):
    evaluates_by_itself = True

    def prepare(self) -> None:
        # Some optimizers draw from the global generators, but no result may depend on order.
        seed = int(self.sampler.spawn(1)[0].integers(2**32))
        for reseed in (torch.manual_seed, np.random.seed, random.seed):
            reseed(seed)
        super().prepare()
        self._takes_closure = bool(inspect.signature(self._optimizer.step).parameters)
        # A schedule-free method takes gradients at one point in train mode, and its answer is
        # another, which it puts in the parameters in eval mode.
        self._has_modes = callable(getattr(self._optimizer, "eval", None))
        self._call_if_present("train")

    def answer(self) -> Vector:
        if not self._has_modes:
            return self.weights
        training_point = self._flat.clone()
        self._call_if_present("eval")
        answer = self.device.xp.asarray(self.weights, copy=True)
        self._call_if_present("train")
        # The way there and back rounds, and taking a record must not change the run.
        self._flat.copy_(training_point)
        return answer

    def update(self, here: Evaluation) -> None:
        recorded = self.setting.batch_size is None and not self._has_modes
        if not self._takes_closure:
            if recorded:
                self.oracle.pay(self.oracle.cost_of_record())
            self._set_gradients(self._gradients(here if recorded else self.evaluate(self.weights)))
            self._optimizer.step()
        elif recorded:
            self._step_with_closure(here, self.oracle.cost_of_record())
        else:
            self._step_with_closure(*self.oracle.on_credit(lambda: self.evaluate(self.weights)))
        self._collect()

    def _step_with_closure(self, offered: Evaluation, cost: Cost) -> None:
        """`offered` is the evaluation at the weights. The closure's first call gives it again if
        they have not moved, so a method pays for one evaluation in either style."""
        start, calls = self._flat.clone(), 0
        watched = [part.as_subclass(WatchedGradient) for part in self._gradients(offered)]

        def pay() -> None:
            if watched:
                self.oracle.pay(cost)
            while watched:
                watched.pop().__class__ = torch.Tensor  # type: ignore[assignment]

        def closure() -> Any:
            nonlocal calls
            calls += 1
            self._collect()
            if calls == 1 and torch.equal(start, self._flat):
                pay()
                return self._closure_result(offered)
            return self._closure_result(self.evaluate(self.weights))

        for part in watched:
            part.on_use = pay
        with torch._C.DisableTorchFunctionSubclass():
            self._set_gradients(watched)
        self._optimizer.step(closure)
        # Compiled code can read a tensor unseen, so a step that asked for no other has used this.
        if not calls:
            pay()

    def _gradients(self, evaluation: Evaluation) -> list[torch.Tensor]:
        """Copies, since a plug-in may work on its gradients in place."""
        return [part.clone() for part in super()._gradients(evaluation)]

    def _call_if_present(self, name: str) -> None:
        if callable(method := getattr(self._optimizer, name, None)):
            method()
            self._collect()

    def _collect(self) -> None:
        """An optimizer that assigns to `.data` cuts a parameter loose from the weights."""
        for parameter, view in zip(self._parameters, self._views, strict=True):
            if parameter.data_ptr() != view.data_ptr():
                view.copy_(parameter.detach())
