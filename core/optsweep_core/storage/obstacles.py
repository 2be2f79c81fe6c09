"""Finds what an unfinished sweep is waiting for."""

from functools import cached_property
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from optsweep_core.domain.runs.records import RunState
from optsweep_core.domain.runs.scheduling import Lane, lacks, why_unserved
from optsweep_core.domain.service.replies import Counts
from optsweep_core.domain.text.labels import listed
from optsweep_core.storage import faults
from optsweep_core.storage.claims import count_pending
from optsweep_core.storage.database import Now
from optsweep_core.storage.sqlite_file import SqliteFile
from optsweep_core.storage.tables import in_state, runs, snapshots
from optsweep_core.storage.workers import LiveSlot, live_slots

# Runs shorter than this pass a slot back and forth, and keep nobody waiting.
LONG_HOLD_SECONDS = 1.0
LONG_HOLDS = (
    select(runs.c.worker_id, runs.c.sweep_id, snapshots.c.refusal)
    .outerjoin(snapshots)
    .where(in_state(RunState.RUNNING), runs.c.claimed_at < Now() - LONG_HOLD_SECONDS)
)


class Obstacle(NamedTuple):
    waits_for: str | None = None
    blocked: str | None = None


class Obstacles:
    """It reads the workers once, for any number of sweeps."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def of(self, sweep: Any, counts: Counts) -> Obstacle:
        """`sweep` is its row, with its definition."""
        if sweep.finished_at is None and self._is_disk_full:
            return Obstacle("disk", "{}. {}, and its runs will go on.".format(*faults.FULL))
        if not counts.pending:
            return Obstacle()
        wants = sweep.controls["hardware"], sweep.code_version
        slots = [
            one for one in self._slots if not one.private or one.only_sweep in (None, sweep.id)
        ]
        lanes = [Lane(*lane) for lane in sweep.lanes]
        for index, lane in enumerate(lanes):
            why = why_unserved((slot.offer for slot in slots), lane, *wants)
            if why and count_pending(self._connection, sweep.id, index):
                return Obstacle("worker", why)
        able = [s for s in slots if not all(lacks(s.offer, lane, *wants) for lane in lanes)]
        if counts.running or not able or not all(slot.id in self._holds for slot in able):
            return Obstacle()
        holds = [self._holds[slot.id] for slot in able]
        rivals = listed(map(str, sorted({hold.sweep_id for hold in holds})))
        outlook = "One will give way after its slice"
        if all(hold.refusal for hold in holds):
            outlook = "None can be saved, so this sweep waits for one to end"
        return Obstacle("slot", f"Long runs of sweep {rivals} hold every slot. {outlook}.")

    @cached_property
    def _is_disk_full(self) -> bool:
        url = self._connection.engine.url
        return (
            url.get_backend_name() == "sqlite" and SqliteFile(str(url.database)).spare_bytes() < 0
        )

    @cached_property
    def _slots(self) -> list[LiveSlot]:
        return live_slots(self._connection)

    @cached_property
    def _holds(self) -> dict[str, Any]:
        return {hold.worker_id: hold for hold in self._connection.execute(LONG_HOLDS)}
