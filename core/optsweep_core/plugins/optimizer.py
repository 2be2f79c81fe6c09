"""Drives a user's `torch.optim.Optimizer`, in whichever style its step is written.

A step may read the gradients that its parameters hold, call the closure, or do both. Nothing tells
which in advance. So the gradients at the weights are always there, and are paid for once used.
"""

import inspect
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch

from optsweep_core.datasets.streams import Stream
from optsweep_core.devices.base import Number, Vector
from optsweep_core.optimizers.base import RunSettings
from optsweep_core.optimizers.muon import as_matrices
from optsweep_core.optimizers.torch_adapter import (
    Parameters,
    TorchOptimizer,
    TorchState,
    member_names,
)
from optsweep_core.optimizers.work import Evaluate
from optsweep_core.plugins.building import build
from optsweep_core.plugins.conventions import ROWS, UPDATES, Conventions
from optsweep_core.plugins.gradients import WatchedGradient, with_graph
from optsweep_core.problems.base import Evaluation
from optsweep_core.problems.generators import restore_generators, saved_generators
from optsweep_core.problems.oracle import Oracle


@dataclass
class PluginState(TorchState):
    """A plug-in may draw from the global generators, so they are part of its state."""

    calls_closure: bool = False
    """Whether its last step did."""

    def snapshot(self) -> dict[str, Any]:
        own = {"generators": saved_generators(), "calls_closure": self.calls_closure}
        return super().snapshot() | own

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        self.calls_closure = saved["calls_closure"]
        restore_generators(saved["generators"])


class PluginOptimizer(TorchOptimizer):
    """`plugins.loading` makes a subclass of this for each class of a user's."""

    users_class: ClassVar[Any]
    conventions: ClassVar[Conventions]
    evaluates_by_itself = treats_tensors_apart = True
    fixed_cost = False

    @classmethod
    def torch_class(cls) -> Any:
        return cls.users_class

    def __init__(self, oracle: Oracle, settings: RunSettings) -> None:
        super().__init__(oracle, settings)
        if self.conventions.takes_only_matrices:
            self.tensors = as_matrices(self.tensors)
        # A schedule-free method takes gradients at one point in train mode, and its answer is
        # another, which it puts in the parameters in eval mode.
        self.shares_record &= not self.info.averages

    def build(self, parameters: Parameters, rate: float) -> list[Any]:
        has_batch_norm = self.oracle.problem.smallest_batch > 1
        given = self.users_class, self.conventions, self._arguments()
        return build(*given, self.tensors, parameters, rate, has_batch_norm)

    def _arguments(self) -> dict[str, Any]:
        """The options that are off their defaults, and the sizes of the run that it must know."""
        rules, defaults = self.info.options, self.conventions.defaults
        changed = {name for name, value in self.options.items() if value != rules[name].default}
        arguments = {name: self.options[name] for name in changed}
        sizes = dict.fromkeys(UPDATES, self.total_updates())
        sizes |= dict.fromkeys(ROWS, self.oracle.problem.n_samples)
        for name, default in defaults.items():
            if default is inspect.Parameter.empty and name in sizes:
                arguments.setdefault(name, sizes[name])
            elif isinstance(default, tuple) and changed & set(
                members := member_names(name, len(default))
            ):
                arguments = {key: value for key, value in arguments.items() if key not in members}
                arguments[name] = tuple(self.options[member] for member in members)
        return arguments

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
        takes = inspect.signature(state.optimizer.step).parameters
        self._takes_closure = bool(takes.keys() - {"loss"}) and (
            "closure" in takes or "loss" not in takes
        )
        self._takes_loss = "loss" in takes and (
            takes["loss"].default is inspect.Parameter.empty or not self._takes_closure
        )
        self._closure_by_name = "closure" in takes
        self._call_if_present(state, "train")
        return state

    def scored_point(self, state: TorchState) -> Vector:
        # Before their first step, some have nothing to put there.
        if not (self.info.averages and state.updates):
            return super().scored_point(state)
        training_point = self._flat.clone()
        self._call_if_present(state, "eval")
        scored = self.device.xp.asarray(state.weights, copy=True)
        self._call_if_present(state, "train")
        # The way there and back rounds, and taking a record must not change the run.
        self._flat.copy_(training_point)
        return scored

    def call_step(self, state: TorchState, here: Evaluation, evaluate: Evaluate) -> None:
        assert isinstance(state, PluginState)
        oracle = self.oracle
        # Whether `here`, which was made for the trace, is also what this update needs.
        recorded = self.settings.batch_size is None and self.shares_record
        if self.conventions.wants_graph:
            self._step_with_graph(state, evaluate)
        elif self._takes_loss or not self._takes_closure:
            if recorded:
                oracle.charge_record()
            evaluation = here if recorded else evaluate(state.weights)
            again = partial(self.closure_result, state, evaluation)
            self._step(
                state, self._closure(state, again, self._evaluator(state, evaluate)), again()
            )
        elif recorded:
            self._step_on_offer(state, here, oracle.charge_record, evaluate)
        elif state.calls_closure:
            self._step_on_offer(state, None, None, evaluate)
        else:
            offered, cost = oracle.evaluate_uncounted(lambda: evaluate(state.weights))
            self._step_on_offer(state, offered, lambda: oracle.charge(cost), evaluate)
        for other in state.optimizers[1:]:
            other.step()
        self._collect(state)

    def _step(self, state: PluginState, closure: Callable[[], Any], loss: Any = None) -> None:
        named = {"loss": loss} if self._takes_loss else {}
        state.calls_closure = False
        if self._closure_by_name:
            state.optimizer.step(closure=closure, **named)
        else:
            state.optimizer.step(*[closure] * self._takes_closure, **named)

    def _evaluator(self, state: PluginState, evaluate: Evaluate) -> Callable[[], Any]:
        return lambda: self.closure_result(state, evaluate(state.weights))

    def _closure(
        self, state: PluginState, again: Callable[[], Any], afresh: Callable[[], Any]
    ) -> Callable[[], Any]:
        """Its first call gives the evaluation at the weights `again` if they have not moved, so a
        method pays for one evaluation whether it reads the gradients or calls the closure."""
        start = self._flat.clone() if self._takes_closure else self._flat

        def closure() -> Any:
            is_first, state.calls_closure = not state.calls_closure, True
            self._collect(state)
            return again() if is_first and torch.equal(start, self._flat) else afresh()

        return closure

    def _step_on_offer(
        self,
        state: PluginState,
        offered: Evaluation | None,
        charge: Callable[[], None] | None,
        evaluate: Evaluate,
    ) -> None:
        """The evaluation at the weights is paid for once it is used. If none is `offered`, it is
        only made then, so that a method that never wants it draws no dropout for it."""
        start = None if offered else self.device.xp.asarray(state.weights, copy=True)
        parts = self.gradients(offered) if offered else [torch.zeros_like(v) for v in self._views]
        watched = [part.as_subclass(WatchedGradient) for part in parts]

        def use() -> Evaluation:
            nonlocal offered, charge
            while watched:
                watched.pop().__class__ = torch.Tensor  # type: ignore[assignment]
            if offered is None:
                offered = evaluate(start)
                for part, found in zip(parts, self.split(offered[1]), strict=True):
                    part.copy_(found)
            elif charge is not None:
                charge()
                charge = None
            return offered

        for part in watched:
            part.on_use = use
        with torch._C.DisableTorchFunctionSubclass():
            self.set_gradients(state, watched)
        afresh = self._evaluator(state, evaluate)
        self._step(state, self._closure(state, lambda: self.closure_result(state, use()), afresh))
        # Compiled code can read a tensor unseen, so a step that asked for no other has used this.
        if not state.calls_closure:
            use()

    def _step_with_graph(self, state: PluginState, evaluate: Evaluate) -> None:
        def setter() -> Callable[[], Any]:
            """Evaluates, and gives what sets those gradients and returns that loss."""
            evaluation, product = evaluate.with_hessian(state.weights)

            def set_them() -> Any:
                loss = self.closure_result(state, evaluation)
                parts = with_graph(
                    self.gradients(evaluation),
                    state.parameters,
                    lambda vector: self.split(product(self.joined(vector))),
                )
                self.set_gradients(state, parts)
                return loss

            return set_them

        again = setter()
        self._step(state, self._closure(state, again, lambda: setter()()), again())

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
