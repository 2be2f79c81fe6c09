"""Executes runs, alone or in cohorts, with no database and no queue."""

__lazy_modules__ = ["optsweep_core.devices.cuda"]  # It loads torch.

import operator
import platform
import traceback
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

# Models load this lazily. A slot loads it at its start, while it would otherwise be idle.
import optsweep_core.kernels.passes  # noqa: F401
from optsweep_core.datasets.sparse import SparseData
from optsweep_core.datasets.uploaded import StoredTable
from optsweep_core.devices.base import Device
from optsweep_core.devices.cpu import CPU
from optsweep_core.devices.cuda import Gpu
from optsweep_core.domain.components import ComponentInfo, ModelInfo, OptimizerInfo
from optsweep_core.domain.errors import Invalid, shown
from optsweep_core.domain.runs.records import RunInput
from optsweep_core.domain.specs.factors import PROBLEM_FACTORS
from optsweep_core.interrupts import Stopped, ending_forks, stoppable
from optsweep_core.machine import usable_cpus
from optsweep_core.models import MODELS
from optsweep_core.models.base import Model
from optsweep_core.models.from_function import FunctionModel
from optsweep_core.models.instance import Instance, open_instance
from optsweep_core.optimizers import OPTIMIZERS
from optsweep_core.planning.memory import TableShape, run_bytes
from optsweep_core.plugins.failures import model_failure
from optsweep_core.plugins.loading import load_plugins
from optsweep_core.training.caches import ProblemCaches
from optsweep_core.training.cohorts.loop import Cohort
from optsweep_core.training.cohorts.pricing import price
from optsweep_core.training.cohorts.sharing import CannotShare, cohort_key, may_share
from optsweep_core.training.cohorts.sizing import Room, room_for
from optsweep_core.training.cohorts.trial import keeps_to_itself
from optsweep_core.training.results import Done
from optsweep_core.training.run import LiveRun, OptimizerClass
from optsweep_core.training.snapshots.saver import Depot, run_with_snapshots
from optsweep_core.training.warm_up import warm_up

LIBRARIES = ("torch", "numpy", "scipy", "numba")
MOST_ROOMS = 10_000
# These change a problem's numbers, but not what its runs cost.
DRAWN_BY = ("seed", "condition_number", "largest_eigenvalue", "noise", "spectrum", "init_scale")
ShouldStop = Callable[[], bool] | None
PluginKeys = Collection[str] | None
_problem_of = operator.attrgetter(*PROBLEM_FACTORS)
_size_of = operator.attrgetter(*(name for name in PROBLEM_FACTORS if name not in DRAWN_BY))


class DeviceLost(Exception):
    """The GPU failed in a way that only a new process recovers from."""


class Executor:
    """One for each worker process. On a CPU it holds the process to one thread."""

    def __init__(
        self,
        device: str = "cpu",
        *,
        memory_bytes: int,
        load_dataset: Callable[[str], Any] | None = None,
        plugin_files: Sequence[Path] = (),
    ) -> None:
        self.memory_bytes, self._load_dataset = memory_bytes, load_dataset
        self.device: Device = CPU
        if device != "cpu":
            self.device = gpu = Gpu(device)
            # Its data passes through the host's memory, so a run must fit both.
            self.memory_bytes = min(memory_bytes, gpu.free_bytes())
        self.hardware = self.device.describe()
        self.versions = {"python": platform.python_version()}
        self.versions |= {name: metadata.version(name) for name in LIBRARIES}

        with ending_forks():
            plugins = load_plugins(plugin_files)
        self.plugins = [plugin.info for plugin in plugins.values()]
        self.plugin_versions = {name: plugin.version for name, plugin in plugins.items()}
        self._plugin_kinds = {key: plugin.kind for key, plugin in plugins.items()}

        # Slots share the cores, and a timing means little if the thread count varies.
        self.threads = 1 if self.device is CPU else usable_cpus()
        threadpool_limits(self.threads)
        self._caches = ProblemCaches(self.memory_bytes)
        self._table_shapes: dict[str | None, TableShape] = {}
        self._last_problem: Hashable = None
        self._rooms: dict[Hashable, Room | None] = {}

    def execute(
        self,
        given: RunInput,
        should_stop: ShouldStop = None,
        plugin_keys: PluginKeys = None,
        depot: Depot | None = None,
    ) -> Done:
        """One run alone. Raises `Stopped` if it is asked to. With a `depot`, it can be saved.

        A plug-in may share a name with what is built in. `plugin_keys` says which the run means.
        """
        kind, model = self._classes(given, plugin_keys)
        with self._guarded(model, should_stop):

            def build() -> LiveRun:
                return LiveRun(given, kind, self._ready(given, kind, model))

            return run_with_snapshots(build, depot) if depot else build().finish()

    def may_share(self, given: RunInput, plugin_keys: PluginKeys = None) -> bool:
        """A quick answer. Only `room_for` is sure."""
        kind, _ = self._classes(given, plugin_keys)
        return may_share(given, kind) and self._rooms.get(_room_key(given, kind), True) is not None

    def room_for(
        self, given: RunInput, should_stop: ShouldStop = None, plugin_keys: PluginKeys = None
    ) -> Room | None:
        """How many runs like this one can step together, or None if it should run alone."""
        kind, model = self._classes(given, plugin_keys)
        if not may_share(given, kind):
            return None
        if (key := _room_key(given, kind)) not in self._rooms:
            if len(self._rooms) > MOST_ROOMS:
                self._rooms.clear()
            with self._guarded(model, should_stop):
                self._rooms[key] = self._measure_room(given, kind, model)
        return self._rooms[key]

    def execute_together(
        self,
        runs: Sequence[RunInput],
        should_stop: ShouldStop = None,
        plugin_keys: PluginKeys = None,
    ) -> list[Done]:
        """Runs on one problem that have one `cohort_key`, and for which there is `room_for`.

        An error says nothing of any one of them, so each should then be tried alone.
        """
        kind, model = self._classes(runs[0], plugin_keys)
        if (room := self.room_for(runs[0], should_stop, plugin_keys)) is None:
            raise CannotShare("Such runs go alone")
        try:
            with self._guarded(model, should_stop):
                instance = self._open(runs[0], model, kind)
                return Cohort(runs, kind, instance, room.price.pass_seconds).train()
        except CannotShare:
            self._rooms[_room_key(runs[0], kind)] = None
            raise

    def _measure_room(
        self, given: RunInput, kind: OptimizerClass, model: type[Model]
    ) -> Room | None:
        instance = self._ready(given, kind, model)
        try:
            found = price(given, kind, instance)
            if found and kind.info.plugin and not keeps_to_itself(given, kind, instance, found):
                return None
        except (Stopped, MemoryError):
            raise
        except Exception:
            if not (kind.info.plugin or model.runs_users_code):
                raise
            # Either this code cannot run in a cohort, or the run will meet the error by itself.
            return None
        shape = self._table_shapes.get(given.dataset_digest)
        spare = self.memory_bytes - run_bytes(given.factors, model, kind, shape)
        return found and room_for(given, kind, instance, found, spare // 2)

    def _classes(
        self, given: RunInput, plugin_keys: PluginKeys
    ) -> tuple[OptimizerClass, type[Model]]:
        factors, kinds = given.factors, self._plugin_kinds
        plugins = kinds if plugin_keys is None else {key: kinds[key] for key in plugin_keys}
        kind = _find(plugins, OptimizerInfo, OPTIMIZERS, factors.optimizer_name)
        return kind, _find(plugins, ModelInfo, MODELS, factors.model_name)

    @contextmanager
    def _guarded(self, model: type[Model], should_stop: ShouldStop) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"), stoppable(should_stop), ending_forks():
                yield
        except (Stopped, CannotShare):
            raise
        except (Exception, SystemExit) as error:
            if isinstance(error, Exception) and self.device.is_lost(error):
                raise DeviceLost(str(error)) from error
            failure = (
                model_failure(model.name, model.function, error)
                if issubclass(model, FunctionModel)
                else None
            )
            if failure or isinstance(error, MemoryError) or self.device is not CPU:
                # A model may have spoiled its data. The traceback's frames would keep that alive.
                traceback.clear_frames(error.__traceback__)
                self._caches.clear()
                self.device.release()
            if failure is not None:
                raise failure from error
            if isinstance(error, SystemExit):
                raise RuntimeError("The optimizer tried to end the process") from error
            raise

    def _ready(self, given: RunInput, kind: OptimizerClass, model: type[Model]) -> Instance:
        instance = self._open(given, model, kind)
        warm_up(given.factors, kind, instance)
        return instance

    def _open(self, given: RunInput, model: type[Model], kind: OptimizerClass) -> Instance:
        factors, digest, table = given.factors, given.dataset_digest, None
        if digest and self._load_dataset:
            table = StoredTable(digest, partial(self._load_dataset, digest))
        # Until a data set has been read once, it might need all the memory.
        shape = self._table_shapes.get(digest)
        size = self.memory_bytes if table and not shape else run_bytes(factors, model, kind, shape)
        problem = digest, _problem_of(factors)
        cache = self._caches.cache_for(problem, size)
        instance = open_instance(model, factors, cache, table, self.device)
        if table:
            self._table_shapes[digest] = _shape_of(instance)
        if problem != self._last_problem:
            self._last_problem = problem
            self.device.release()
        return instance


def _room_key(given: RunInput, kind: OptimizerClass) -> Hashable:
    return (
        kind,
        given.dataset_digest,
        given.record_every,
        _size_of(given.factors),
        cohort_key(given),
    )


def _find(
    plugins: Mapping[str, Any], sort: type[ComponentInfo], built_in: Mapping[str, Any], name: str
) -> Any:
    if (kind := plugins.get(sort.key_of(name)) or built_in.get(name)) is None:
        factor = "model" if sort is ModelInfo else "optimizer"
        raise Invalid(f"this worker has no plug-in {shown(name)}", field=factor)
    return kind


def _shape_of(instance: Instance) -> TableShape:
    data, parts = instance.data, [instance.data, *instance.data.held_out.values()]
    n_classes = data.n_classes if instance.model.targets.classes else None
    entries = sum(part.n_entries for part in parts if isinstance(part, SparseData))
    rows = sum(part.n_samples for part in parts)
    return TableShape(rows, data.n_features, n_classes, entries if data.sparse else None)
