"""Takes a spec from its bytes to a plan or an accepted sweep."""

from dataclasses import dataclass
from typing import Any

import structlog

from optsweep_api.services import Services
from optsweep_core.analysis.plan import plan_warnings
from optsweep_core.data.memory import run_bytes
from optsweep_core.domain.datasets import Dataset
from optsweep_core.domain.documents import load_document
from optsweep_core.domain.errors import Invalid, NotFound
from optsweep_core.domain.factors import Factors
from optsweep_core.domain.grid import Grid, Method
from optsweep_core.domain.limits import size_text
from optsweep_core.domain.pairings import check_dataset
from optsweep_core.domain.replies import Plan, Sweep
from optsweep_core.domain.scheduling import Lane
from optsweep_core.domain.spec import Spec, parse_spec
from optsweep_core.domain.users import User
from optsweep_core.storage import datasets, intake, sweeps, workers

log = structlog.get_logger()

# No run's memory depends on these.
WEIGHTLESS = {"seed", "condition_number", "largest_eigenvalue", "noise", "spectrum"}
# Runs up to this size share a lane. Larger ones have a lane for each power of two.
SMALL_RUN_BYTES = 2**29


class Sizing:
    """Sorts a grid's runs into lanes, and refuses any that no slot could hold."""

    def __init__(self, grid: Grid, used: dict[str, Dataset], slot_bytes: dict[str, int]) -> None:
        self._grid, self._used, self._slot_bytes = grid, used, slot_bytes
        self._lane_index: dict[tuple[Any, ...], int] = {}
        self._known: dict[tuple[Any, ...], list[int]] = {}
        self.lanes: list[Lane] = []
        levels = {k: v[:1] if k in WEIGHTLESS else v for k, v in grid.levels.items()}
        for problem in Grid(levels, grid.methods, grid.optimizers).problems():
            self.lanes_of(problem)

    def lanes_of(self, problem: dict[str, Any]) -> list[int]:
        key = tuple(value for name, value in problem.items() if name not in WEIGHTLESS)
        if key not in self._known:
            lanes: dict[tuple[Any, ...], int] = {}
            self._known[key] = []
            for method in self._grid.methods:
                if (kind := (method.optimizer, method.steps, method.batch_size)) not in lanes:
                    lanes[kind] = self._lane(problem, method)
                self._known[key].append(lanes[kind])
        return self._known[key]

    def _lane(self, problem: dict[str, Any], method: Method) -> int:
        factors = Factors(**problem, **method._asdict())
        dataset = self._used.get(factors.dataset or "")
        need = run_bytes(factors, (dataset.n_samples, dataset.n_features) if dataset else None)
        if need > (most := self._slot_bytes[factors.device]):
            size = f"{factors.n_samples or 0:,} × {factors.n_features or 0:,}"
            raise Invalid(
                f"{method.optimizer} on {dataset.name if dataset else size} ({factors.model}, "
                f"{factors.dtype}) needs {size_text(need)} of memory, and the largest "
                f"{factors.device} slot has {size_text(most)}",
                field="dataset" if dataset else "n_samples",
                fix="Use fewer samples or features, or start a worker with more memory a slot",
            )
        name = method.optimizer_name
        lane = Lane(factors.device, name if self._grid.optimizers[name].plugin else None, need)
        kind = (*lane[:2], max(need, SMALL_RUN_BYTES).bit_length())
        if (index := self._lane_index.setdefault(kind, len(self.lanes))) == len(self.lanes):
            self.lanes.append(lane)
        self.lanes[index] = max(self.lanes[index], lane, key=lambda lane: lane.memory_bytes)
        return index


@dataclass(frozen=True)
class _Checked:
    used: dict[str, Dataset]
    sizing: Sizing


def plan(services: Services, content: bytes) -> Plan:
    spec = _parse(services, content)
    checked = _check(services, spec)
    memory = max(lane.memory_bytes for lane in checked.sizing.lanes)
    warnings = plan_warnings(spec, (dataset.n_features for dataset in checked.used.values()))
    return Plan(total=spec.grid.total, memory_bytes=memory, warnings=warnings)


def submit(services: Services, user: User, content: bytes, key: str | None = None) -> Sweep:
    db, spec = services.db, _parse(services, content)
    sweep_id = intake.find_repeat(db, user.name, key, spec) if key else None
    if sweep_id is None:
        checked = _check(services, spec)
        sweep_id = intake.accept(
            db,
            spec,
            owner=user.name,
            lanes=checked.sizing.lanes,
            lanes_of=checked.sizing.lanes_of,
            dataset_ids={reference: dataset.id for reference, dataset in checked.used.items()},
            key=key or None,
        )
        log.info("sweep accepted", sweep_id=sweep_id, owner=user.name, runs=spec.grid.total)
    services.on_work(sweep_id)
    return sweeps.get(db, sweep_id)


def _parse(services: Services, content: bytes) -> Spec:
    document = load_document(content, services.settings)
    return parse_spec(document, services.settings, workers.plugins(services.db, services.pool))


def _check(services: Services, spec: Spec) -> _Checked:
    used = {}
    for reference in filter(None, spec.grid.levels["dataset"]):
        try:
            used[reference] = datasets.get(services.db, reference)
        except NotFound as error:
            raise Invalid(error.cause, field="dataset", fix=error.fix) from None
        check_dataset(spec.grid, used[reference])
    # Where no worker is alive to say, assume one like this machine.
    assumed = dict.fromkeys(spec.grid.levels["device"], services.settings.slot_memory(1))
    return _Checked(used, Sizing(spec.grid, used, assumed | workers.largest_slots(services.db)))
