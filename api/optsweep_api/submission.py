"""Takes a spec from its bytes to a plan or an accepted sweep."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import structlog

from optsweep_api.services import Services
from optsweep_core.analysis.plan import plan_warnings
from optsweep_core.domain.errors import Invalid, NotFound
from optsweep_core.domain.runs.scheduling import Lane
from optsweep_core.domain.service.datasets import Dataset
from optsweep_core.domain.service.replies import Plan, Sweep
from optsweep_core.domain.service.users import User
from optsweep_core.domain.specs.documents import load_document
from optsweep_core.domain.specs.grid import Grid
from optsweep_core.planning.lanes import Round
from optsweep_core.planning.pairings import check_dataset
from optsweep_core.planning.spec import Spec, parse_spec
from optsweep_core.storage import datasets, intake, sweeps, workers

log = structlog.get_logger()


def plan(services: Services, content: bytes) -> Plan:
    spec = parse(services, load_document(content, services.settings))
    used = datasets_of(services, spec)
    whole = sized_round(services, spec, [spec.grid], used)
    return Plan(
        total=spec.search.most_runs(spec.grid),
        memory_bytes=max(lane.memory_bytes for lane in whole.lanes),
        warnings=plan_warnings(spec, list(used.values())),
    )


def submit(services: Services, user: User, content: bytes, key: str | None = None) -> Sweep:
    db, spec = services.db, parse(services, load_document(content, services.settings))
    sweep_id = intake.find_repeat(db, user.name, key, spec) if key else None
    if sweep_id is None:
        used = datasets_of(services, spec)
        # A later round must not be the first to find that some run fits no slot.
        lanes = sized_round(services, spec, [spec.grid], used).lanes if spec.search.adaptive else ()
        first = sized_round(services, spec, spec.search.first_round(spec.grid), used, lanes)
        ids = {reference: dataset.id for reference, dataset in used.items()}
        sweep_id = intake.accept(db, spec, first, owner=user.name, dataset_ids=ids, key=key or None)
        log.info("sweep accepted", sweep_id=sweep_id, owner=user.name, runs=first.total)
    services.on_work(sweep_id)
    return sweeps.get(db, sweep_id)


def parse(services: Services, document: Mapping[str, Any]) -> Spec:
    return parse_spec(document, services.settings, workers.plugins(services.db, services.pool))


def datasets_of(services: Services, spec: Spec) -> dict[str, Dataset]:
    """Each data set that the spec names, once its models are known to suit it."""
    used = {}
    for reference in filter(None, spec.grid.levels["dataset"]):
        try:
            used[reference] = datasets.get(services.db, reference)
        except NotFound as error:
            raise Invalid(error.cause, field="dataset", fix=error.fix) from None
        check_dataset(spec.grid, used[reference])
    return used


def sized_round(
    services: Services,
    spec: Spec,
    grids: Sequence[Grid],
    used: Mapping[str, Dataset],
    earlier_lanes: Iterable[Lane] = (),
) -> Round:
    # Where no worker is alive to say, assume one like this machine.
    assumed = dict.fromkeys(spec.grid.levels["device"], services.settings.slot_memory(1))
    return Round(grids, used, assumed | workers.largest_slots(services.db), earlier_lanes)
