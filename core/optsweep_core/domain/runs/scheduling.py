"""What a run needs of a worker, and whose turn it is."""

import math
from collections.abc import Collection, Hashable, Iterable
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


@dataclass
class Turns:
    """Shares time equally by start-time fair queueing.

    Whoever has been served least goes next. A newcomer starts level with the turn now being
    served, so it neither waits out others' past nor is owed anything for its absence.
    """

    clock: float = 0.0
    due: dict[Hashable, float] = field(default_factory=dict)

    def start(self, key: Hashable) -> float:
        return max(self.clock, self.due.get(key, 0.0))

    def charge(self, key: Hashable, seconds: float) -> None:
        self.clock = self.start(key)
        self.due = {other: due for other, due in self.due.items() if due > self.clock}
        self.due[key] = self.clock + seconds


@dataclass
class FairShare:
    """Shares one slot's time by owner, then by sweep. Fair slots add up to a fair cluster."""

    owners: Turns = field(default_factory=Turns)
    sweeps: dict[str, Turns] = field(default_factory=dict)

    def rank(self, owner: str, sweep_id: int) -> tuple[float, str, float, int]:
        within = self.sweeps[owner].start(sweep_id) if owner in self.sweeps else 0.0
        return self.owners.start(owner), owner, within, sweep_id

    def charge(self, owner: str, sweep_id: int, seconds: float) -> None:
        self.owners.charge(owner, seconds)
        self.sweeps.setdefault(owner, Turns()).charge(sweep_id, seconds)
