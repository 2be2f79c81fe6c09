"""Chooses and claims a slot's next run."""

import threading
import time
from dataclasses import dataclass, field

from optsweep_core.domain.runs.scheduling import FairShare, Holding, Offer, Party, lacks
from optsweep_core.settings import Settings
from optsweep_core.storage import claims
from optsweep_core.storage.claims import Assignment, Claim
from optsweep_core.storage.database import Database

# Between very short runs, the list of sweeps is read no more often than this.
LISTING_SECONDS = 0.01


@dataclass
class _Candidate:
    sweep: Assignment
    party: Party
    has_snapshots: bool = False
    lanes: list[int] = field(default_factory=list)
    """Those that this slot can serve, and has not found empty since the last listing."""
    last_claim: Claim | None = None


class Picker:
    """While a run is under way, only the keeper's thread calls it."""

    def __init__(self, db: Database, settings: Settings, worker_id: str, offer: Offer) -> None:
        self._db, self._offer = db, offer
        self.terms = claims.Terms(worker_id, settings.lease_seconds, settings.max_run_seconds)
        self._share = FairShare()
        self._candidates: dict[int, _Candidate] = {}
        self._stale_at = self._counted_at = 0.0
        self._holding: Holding | None = None
        self._lock = threading.Lock()
        self.only_sweep: int | None = None

    def claim(self) -> Claim | None:
        with self._lock:
            if time.monotonic() < self._stale_at and (claim := self._claim_in_turn()):
                return claim
            self._list_sweeps()
            return self._claim_in_turn()

    @property
    def has_rivals(self) -> bool:
        """Whether other sweeps have runs for this slot."""
        return bool(self._holding and self._holding.waiting)

    def owes_time(self) -> bool:
        """Look at who is waiting now, and say whether one of them should have the slot."""
        with self._lock:
            if (holding := self._holding) is None:
                return False
            self._count_waiting(holding)
            self._list_sweeps()
            with self._db.connect() as connection:
                holding.waiting = [
                    one.party
                    for one in self._rivals_of(holding.party)
                    if any(claims.count_pending(connection, one.sweep.id, k) for k in one.lanes)
                ]
            return self._share.is_owed_by(holding)

    def end_turn(self, at_least: float = 0.0) -> None:
        """Charge the turn, for `at_least` so many seconds if anyone is waiting."""
        with self._lock:
            if holding := self._holding:
                self._count_waiting(holding)
                self._share.charge(holding, at_least)
                self._holding = None

    def _count_waiting(self, holding: Holding) -> None:
        now = time.monotonic()
        holding.add(now - self._counted_at)
        self._counted_at = now

    def _rivals_of(self, party: Party) -> list[_Candidate]:
        return [one for one in self._candidates.values() if one.lanes and one.party != party]

    def _list_sweeps(self) -> None:
        known, found = self._candidates, {}
        for sweep_id, version, total, has_snapshots in claims.active_sweeps(self._db):
            if self.only_sweep not in (None, sweep_id):
                continue
            has_changed = sweep_id not in known or known[sweep_id].sweep.total != total
            if has_changed and (sweep := claims.assignment(self._db, sweep_id)):
                known[sweep_id] = _Candidate(sweep, Party(sweep.owner, sweep_id))
            if candidate := known.get(sweep_id):
                hardware = candidate.sweep.controls.hardware
                candidate.has_snapshots = has_snapshots
                candidate.lanes = [
                    index
                    for index, lane in enumerate(candidate.sweep.lanes)
                    if not lacks(self._offer, lane, hardware, version)
                ]
                found[sweep_id] = candidate
        self._candidates = found
        self._share.forgive([one.party for one in found.values() if one.lanes])
        self._stale_at = time.monotonic() + LISTING_SECONDS

    def _claim_in_turn(self) -> Claim | None:
        for turn in sorted(self._candidates.values(), key=lambda one: self._share.rank(one.party)):
            while turn.lanes:
                where = self._db, turn.sweep, turn.lanes[0], self.terms
                if claim := claims.claim(*where, after=turn.last_claim, resume=turn.has_snapshots):
                    turn.last_claim, self._counted_at = claim, time.monotonic()
                    waiting = [one.party for one in self._rivals_of(turn.party)]
                    self._holding = Holding(turn.party, waiting)
                    return claim
                del turn.lanes[0]
        return None
