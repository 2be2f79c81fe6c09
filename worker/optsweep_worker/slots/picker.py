"""Chooses and claims a slot's next run."""

import time
from dataclasses import dataclass, field

from optsweep_core.domain.runs.scheduling import FairShare, Offer, lacks
from optsweep_core.settings import Settings
from optsweep_core.storage import claims
from optsweep_core.storage.claims import Assignment, Claim
from optsweep_core.storage.database import Database

# Between very short runs, the list of sweeps is read no more often than this.
LISTING_SECONDS = 0.01


@dataclass
class _Candidate:
    sweep: Assignment
    lanes: list[int] = field(default_factory=list)
    """Those that this slot can serve, and has not found empty since the last listing."""
    last_claim: Claim | None = None


class Picker:
    def __init__(self, db: Database, settings: Settings, worker_id: str, offer: Offer) -> None:
        self._db, self._offer = db, offer
        self.terms = claims.Terms(worker_id, settings.lease_seconds, settings.max_run_seconds)
        self._share = FairShare()
        self._candidates: dict[int, _Candidate] = {}
        self._stale_at = 0.0
        self.only_sweep: int | None = None

    def claim(self) -> Claim | None:
        if time.monotonic() < self._stale_at and (claim := self._claim_in_turn()):
            return claim
        self._list_sweeps()
        return self._claim_in_turn()

    @property
    def has_rivals(self) -> bool:
        """Whether several sweeps have runs for this slot."""
        return sum(bool(one.lanes) for one in self._candidates.values()) > 1

    def charge(self, claim: Claim, seconds: float) -> None:
        self._share.charge(claim.sweep.owner, claim.sweep.id, seconds)

    def _list_sweeps(self) -> None:
        known, self._candidates = self._candidates, {}
        for sweep_id, version, total in claims.active_sweeps(self._db):
            if self.only_sweep not in (None, sweep_id):
                continue
            has_changed = sweep_id not in known or known[sweep_id].sweep.total != total
            if has_changed and (sweep := claims.assignment(self._db, sweep_id)):
                known[sweep_id] = _Candidate(sweep)
            if candidate := known.get(sweep_id):
                hardware = candidate.sweep.controls.hardware
                candidate.lanes = [
                    index
                    for index, lane in enumerate(candidate.sweep.lanes)
                    if not lacks(self._offer, lane, hardware, version)
                ]
                self._candidates[sweep_id] = candidate
        self._stale_at = time.monotonic() + LISTING_SECONDS

    def _claim_in_turn(self) -> Claim | None:
        candidates = self._candidates.values()
        for turn in sorted(candidates, key=lambda c: self._share.rank(c.sweep.owner, c.sweep.id)):
            while turn.lanes:
                claim = claims.claim(
                    self._db, turn.sweep, turn.lanes[0], self.terms, after=turn.last_claim
                )
                if claim:
                    turn.last_claim = claim
                    return claim
                del turn.lanes[0]
        return None
