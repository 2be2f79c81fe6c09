"""Executes runs, one at a time, with no database and no queue."""

# These load torch.
__lazy_modules__ = [
    "optsweep_core.training.card",
    "optsweep_core.training.optimizers.plugin",
    "optsweep_core.training.optimizers.stock",
]

import operator
import os
import platform
import traceback
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from optsweep_core.data.arrays import Array, Checkpoint
from optsweep_core.data.memory import run_bytes
from optsweep_core.data.store import Data, Latest
from optsweep_core.domain.catalog import BUILT_IN, batch_rows
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.factors import PROBLEM_FACTORS, Factors
from optsweep_core.domain.runs import Result
from optsweep_core.training.card import Card
from optsweep_core.training.devices import HOST, Device, host_torch
from optsweep_core.training.instance import Instance
from optsweep_core.training.lanes import Lanes
from optsweep_core.training.optimizers import TUNED
from optsweep_core.training.optimizers.plugin import PlugIn
from optsweep_core.training.optimizers.rowwise import LARGEST_SGD_BATCH
from optsweep_core.training.optimizers.stock import Stock, torch_class
from optsweep_core.training.plugins import load_plugins
from optsweep_core.training.run import Goal, Method, run

LIBRARIES = ("torch", "numpy", "scipy", "numba")
# The problem on which a kind of run is first tried, so that no real one is timed compiling.
WARM_UP = {
    "dataset": None,
    "n_samples": 2 * LARGEST_SGD_BATCH,
    "n_features": 2,
    "condition_number": 2.0,
    "largest_eigenvalue": None,
    "noise": 1.0,
    "spectrum": "log",
    "width": 2,
    "depth": 1,
    "steps": 1,
    "lr": 1e-3,
    "lr_scale": 1.0,
}
_problem_of = operator.attrgetter(*PROBLEM_FACTORS)


class Stopped(Exception):
    """The run was asked to stop."""


class DeviceLost(Exception):
    """The GPU failed in a way that only a new process recovers from."""


class Executor:
    """One for each worker process. On a CPU it holds the process to one thread."""

    def __init__(
        self,
        device: str = "cpu",
        *,
        memory_bytes: int,
        load_dataset: Callable[[str], Array] | None = None,
        plugin_files: Sequence[Path] = (),
    ) -> None:
        self.memory_bytes, self._load_dataset = memory_bytes, load_dataset
        self._device: Device = HOST
        if device != "cpu":
            self._device = card = Card(device)
            self.memory_bytes = card.memory_bytes()
        self.hardware = self._device.describe()
        self.versions = {"python": platform.python_version()}
        self.versions |= {name: metadata.version(name) for name in LIBRARIES}

        self._plugins = load_plugins(plugin_files)
        self.plugins = [plugin.info for plugin in self._plugins.values()]
        self.plugin_versions = {name: plugin.version for name, plugin in self._plugins.items()}

        # Slots share the cores, and a timing means little if the thread count varies.
        self.threads = 1 if self._device is HOST else os.cpu_count() or 1
        threadpool_limits(self.threads)
        self._lanes = Lanes(min(memory_bytes, self.memory_bytes))
        self._methods: dict[str, Method] = {}
        self._shapes: dict[str | None, tuple[int, int]] = {}
        self._last_problem: Hashable = None
        self._warm: set[Hashable] = set()

    def execute(
        self,
        factors: Factors,
        *,
        tolerance: float,
        stop_at_tolerance: bool,
        dataset_digest: str | None = None,
        should_stop: Callable[[], bool] = bool,
    ) -> tuple[Result, Array]:
        """The result, and the trace as a row of `TRACE_COLUMNS` for each point."""

        def checkpoint() -> None:
            if should_stop():
                raise Stopped

        try:
            with np.errstate(all="ignore"):
                goal = Goal(tolerance, stop_at_tolerance)
                return self._execute(factors, goal, dataset_digest, checkpoint)
        except Stopped:
            raise
        except SystemExit as error:
            raise RuntimeError("The optimizer tried to end the process") from error
        except Exception as error:
            if self._device.is_lost(error):
                raise DeviceLost(str(error)) from error
            if isinstance(error, MemoryError) or self._device is not HOST:
                # The traceback's frames would keep the run's arrays alive.
                traceback.clear_frames(error.__traceback__)
                self._lanes.clear()
                self._device.release()
            raise

    def _execute(
        self, factors: Factors, goal: Goal, digest: str | None, checkpoint: Checkpoint
    ) -> tuple[Result, Array]:
        method, problem = self._method(factors.optimizer_name), (digest, _problem_of(factors))
        shape = self._shapes.get(digest) if factors.dataset else None
        size = self.memory_bytes if factors.dataset and not shape else run_bytes(factors, shape)
        load = partial(self._load_dataset, digest) if self._load_dataset and digest else None
        data = Data(factors, self._lanes.root(problem, size), load, digest, checkpoint)
        if factors.dataset:
            self._shapes[digest] = data.n_samples, data.n_features
        if problem != self._last_problem:
            self._last_problem = problem
            self._device.release()
        self._warm_up(factors, method, data.n_samples, checkpoint)
        return run(method, Instance(factors, data, self._device, checkpoint), goal)

    def _method(self, name: str) -> Method:
        if name not in self._methods:
            self._methods[name] = self._find_method(name)
        return self._methods[name]

    def _find_method(self, name: str) -> Method:
        if kind := TUNED.get(name):
            return Method(BUILT_IN[name], kind, kind.rotation_invariant, kind.keeps_to_host)
        if self._device is HOST:
            host_torch()
        if name in BUILT_IN:
            return Method(BUILT_IN[name], partial(Stock, kind=torch_class(name)))
        if name not in self._plugins:
            raise Invalid(f"this worker has no plug-in {shown(name)}", field="optimizer")
        return Method(self._plugins[name].info, partial(PlugIn, kind=self._plugins[name].kind))

    def _warm_up(self, factors: Factors, method: Method, n: int, checkpoint: Checkpoint) -> None:
        size = batch_rows(factors, n)
        batch = size and (1 if size <= LARGEST_SGD_BATCH else LARGEST_SGD_BATCH + 1)
        key = factors.optimizer_name, factors.model, factors.activation, factors.dtype, batch
        if key in self._warm:
            return
        trial = factors.model_copy(update=WARM_UP | {"batch_size": batch, "engine": "rows"})
        instance = Instance(trial, Data(trial, Latest()), self._device, checkpoint)
        # Whatever goes wrong here will go wrong again in the run itself, and be reported there.
        with suppress(Exception):
            run(method, instance, Goal(0.5, stop=False))
            self._warm.add(key)
