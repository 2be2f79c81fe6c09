"""Takes a spec from its bytes to a plan or an accepted sweep."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial

import structlog
from anyio import to_thread
from starlette.requests import Request

from optsweep_api.services import Services
from optsweep_api.workload import LARGE_RUNS
from optsweep_core.analysis.plan import plan_warnings
from optsweep_core.domain.errors import Invalid, NotFound
from optsweep_core.domain.limits import Limits, size_text
from optsweep_core.domain.runs.scheduling import Lane, why_unserved
from optsweep_core.domain.service.datasets import Dataset
from optsweep_core.domain.service.replies import Plan, PlanWarning, Sweep
from optsweep_core.domain.service.users import User
from optsweep_core.domain.specs.documents import line_of, load_document
from optsweep_core.domain.specs.grid import Grid
from optsweep_core.planning.disk import disk_bytes
from optsweep_core.planning.lanes import Round
from optsweep_core.planning.pairings import check_dataset
from optsweep_core.planning.spec import Spec, TooManyRuns, parse_spec
from optsweep_core.storage import datasets, intake, sweeps, workers
from optsweep_core.version import code_version

log = structlog.get_logger()


async def plan(request: Request, services: Services, content: bytes) -> Plan:
    return await _with_spec(request, services, content, partial(_plan, services))


async def submit(
    request: Request, services: Services, user: User, content: bytes, key: str | None = None
) -> Sweep:
    return await _with_spec(request, services, content, partial(_accept, services, user, key))


async def _with_spec[T](
    request: Request, services: Services, content: bytes, work: Callable[[Spec], T]
) -> T:
    """A spec's size is only known by parsing it. So it is first tried under a lower limit."""

    def under(limits: Limits) -> T:
        document = load_document(content, limits)
        try:
            return work(parse_spec(document, limits, workers.plugins(services.db, services.pool)))
        except Invalid as refusal:
            refusal.line = line_of(content, refusal.field or "")
            raise

    limits = services.settings
    if limits.max_runs > LARGE_RUNS:
        with suppress(TooManyRuns):
            return await to_thread.run_sync(
                under, limits.model_copy(update={"max_runs": LARGE_RUNS})
            )
    return await services.workload.run(lambda: under(limits), limits.max_runs, [request])


def _plan(services: Services, spec: Spec) -> Plan:
    used = datasets_of(services, spec)
    whole = sized_round(services, spec, [spec.grid], used)
    found = Plan(
        name=spec.controls.name,
        total=spec.search.most_runs(spec.grid),
        memory_bytes=max(lane.memory_bytes for lane in whole.lanes),
        disk_bytes=disk_bytes(spec),
        warnings=plan_warnings(spec, list(used.values())),
    )
    # One command's own server starts its workers only when it is to run something.
    offers = [] if services.own_token else workers.shared_offers(services.db)
    for lane in () if services.own_token else whole.lanes:
        why = why_unserved(offers, lane, spec.controls.hardware, code_version())
        if why and (offers or lane.device != "cpu"):
            found.warnings.append(PlanWarning(code="no_worker", runs=found.total, message=why))
            break
    if (file := services.db.file) and found.disk_bytes > (spare := max(file.spare_bytes(), 0)):
        message = (
            f"The results may not fit: they need about {size_text(found.disk_bytes)}, and the "
            f"database's disk has {size_text(spare)} free. Use fewer runs or steps, or free some."
        )
        found.warnings.append(PlanWarning(code="disk", runs=found.total, message=message))
    return found


def _accept(services: Services, user: User, key: str | None, spec: Spec) -> Sweep:
    db = services.db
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
