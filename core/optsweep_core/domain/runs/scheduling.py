"""What a run needs of a worker, and whose turn it is."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from optsweep_core.domain.limits import size_text


@dataclass(frozen=True)
class Offer:
    """What one worker slot has."""

    device: str
    hardware: str
    memory_bytes: int
    code_version: str
    plugins: Collection[str]


class Lane(NamedTuple):
    """What some runs of a sweep all need, so that a claim never scans runs it cannot take."""

    device: str
    plugin: str | None
    memory_bytes: int
    model_plugin: str | None = None


def device_kind(device: str) -> str:
    return device.partition(":")[0]


def lacks(offer: Offer, lane: Lane, hardware: str | None, code_version: str) -> list[str]:
    """What keeps this slot from this lane of a sweep: nothing, if it can serve it."""
    missing = []
    if device_kind(offer.device) != lane.device:
        missing.append(f"a {lane.device} device")
    if hardware is not None and offer.hardware != hardware:
        missing.append(f"the hardware label {hardware!r}")
    for plugin in (lane.plugin, lane.model_plugin):
        if plugin is not None and plugin not in offer.plugins:
            missing.append(f"the plug-in {plugin!r}")
    if offer.memory_bytes < lane.memory_bytes:
        missing.append(f"{size_text(lane.memory_bytes)} of memory")
    if offer.code_version != code_version:
        missing.append(f"the server's code version ({code_version})")
    return missing


def why_unserved(
    offers: Iterable[Offer], lane: Lane, hardware: str | None, code_version: str
) -> str | None:
    gaps = [lacks(offer, lane, hardware, code_version) for offer in offers]
    if not gaps:
        return f"No worker is alive. The pending runs wait for one with a {lane.device} device."
    if closest := min(gaps, key=len):
        return f"No live worker can serve some runs: they need {' and '.join(closest)}."
    return None


def even_share(unfinished: int, running: int, slots: int, worthwhile: int) -> int:
    """How many runs a slot should take at once, with one of the `running` already its own.

    It leaves the other slots as much as it takes. Toward a sweep's end the shares shrink, but not
    below what is `worthwhile`, unless a slot would then have nothing.
    """
    slots = max(slots, 1)
    waiting = unfinished - running + 1
    return max(math.ceil(waiting / slots), min(worthwhile, math.ceil(unfinished / slots)))


class Party(NamedTuple):
    owner: str
    sweep_id: int


@dataclass
class Turns:
    """Shares time equally by start-time fair queueing.

    Whoever has been served least goes next. A newcomer starts level with the turn now being
    served, so it neither waits out others' past nor is owed anything for its absence.
    """

    clock: float = 0.0
    debts: dict[Hashable, tuple[float, Set[Hashable]]] = field(default_factory=dict)
    """When each is next due, and who waited for it."""
    last: Hashable = None

    def start(self, key: Hashable) -> float:
        return max(self.clock, self.debts[key][0]) if key in self.debts else self.clock

    def rank(self, key: Hashable) -> tuple[float, bool]:
        return self.start(key), key == self.last

    def charge(self, key: Hashable, seconds: float, waiting: Set[Hashable]) -> None:
        self.clock, self.last = self.start(key), key
        self.debts[key] = self.clock + seconds, waiting

    def forgive(self, present: Set[Hashable]) -> None:
        """A debt ends once nobody who waited for it has anything left to run."""
        self.debts = {
            key: (due, waiting)
            for key, (due, waiting) in self.debts.items()
            if due > self.clock and not waiting.isdisjoint(present)
        }


@dataclass
class Holding:
    """One turn on a slot. Only the time for which others have waited is a debt."""

    party: Party
    waiting: Collection[Party]
    other_owners_seconds: float = 0.0
    own_sweeps_seconds: float = 0.0

    @property
    def other_owners(self) -> set[str]:
        return {one.owner for one in self.waiting} - {self.party.owner}

    @property
    def own_sweeps(self) -> set[int]:
        return {one.sweep_id for one in self.waiting if one.owner == self.party.owner}

    def add(self, seconds: float) -> None:
        """So much longer have those in `waiting` waited."""
        self.other_owners_seconds += seconds * bool(self.other_owners)
        self.own_sweeps_seconds += seconds * bool(self.own_sweeps)


@dataclass
class FairShare:
    """Shares one slot's time by owner, then by sweep. Fair slots add up to a fair cluster."""

    owners: Turns = field(default_factory=Turns)
    sweeps: defaultdict[str, Turns] = field(default_factory=lambda: defaultdict(Turns))

    def rank(self, party: Party) -> tuple[object, ...]:
        owner, sweep_id = party
        return self.owners.rank(owner), owner, self.sweeps[owner].rank(sweep_id), sweep_id

    def is_owed_by(self, holding: Holding) -> bool:
        """Whether one of those who wait would go next, if the turn ended now."""
        return any(
            turns.start(other) <= turns.start(own) + seconds
            for turns, own, seconds, others in self._accounts(holding)
            for other in others
        )

    def charge(self, holding: Holding, at_least: float = 0.0) -> None:
        for turns, own, seconds, others in self._accounts(holding):
            turns.charge(own, max(seconds, at_least) if others else 0.0, others)

    def forgive(self, present: Collection[Party]) -> None:
        self.owners.forgive({one.owner for one in present})
        sweep_ids = {one.sweep_id for one in present}
        for turns in self.sweeps.values():
            turns.forgive(sweep_ids)

    def _accounts(self, turn: Holding) -> list[tuple[Turns, Hashable, float, Set[Hashable]]]:
        owner, sweep_id = turn.party
        return [
            (self.owners, owner, turn.other_owners_seconds, turn.other_owners),
            (self.sweeps[owner], sweep_id, turn.own_sweeps_seconds, turn.own_sweeps),
        ]
