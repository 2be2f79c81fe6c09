"""One turn of a slot: a run that it has claimed, and any that are reused or computed with it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from optsweep_core.domain.runs.records import RunInput
from optsweep_core.domain.runs.scheduling import even_share
from optsweep_core.settings import Settings
from optsweep_core.storage import attempts, companions
from optsweep_core.storage.attempts import Ending, StoredResult
from optsweep_core.storage.claims import Claim, Terms
from optsweep_core.storage.database import Database
from optsweep_core.training.cohorts.sharing import cohort_key
from optsweep_core.training.cohorts.sizing import MOST_RUNS, WORTHWHILE_RUNS
from optsweep_core.training.executor import Executor
from optsweep_core.training.results import Done
from optsweep_core.training.reuse import result_keys
from optsweep_worker.slots.keeper import Attempt
from optsweep_worker.slots.saving import Saving

# A cohort's runs take a fraction of the time that they would take one after another.
COHORT_SLICES, CONTESTED_SECONDS = 6, 1.0


def cohort_seconds(settings: Settings, *, is_contested: bool) -> float:
    """How long a cohort's runs may take in all, each alone. A cohort is never saved."""
    slice_seconds = settings.slice_seconds
    seconds = (
        min(slice_seconds, CONTESTED_SECONDS) if is_contested else COHORT_SLICES * slice_seconds
    )
    return min(seconds, settings.checkpoint_seconds, settings.max_run_seconds / 2)


@dataclass
class Turn:
    db: Database
    executor: Executor
    attempt: Attempt
    terms: Terms
    persist: Callable[[Callable[[], Any]], Any]
    """Repeats a call until the database answers."""
    should_stop: Callable[[], bool]
    plugin_keys: Sequence[str]
    versions: dict[str, str]
    may_reuse: bool
    cohort_seconds: float
    stored: Callable[[Done], StoredResult]
    saving: Callable[[], Saving]

    def take(self) -> str:
        """Returns what came of it, for the log."""
        (first,) = self.attempt.claims
        (key,) = self._keys([first])
        reused = self._earlier(key)
        # A run that has been begun before goes alone, since it may be what ended its cohort.
        if first.attempt == 1 and first.ordinal + 1 < first.problem_end:
            others = self._reusable(first) if reused else self._cohort(first)
            self.attempt.claims = [first, *others]
        endings = self._endings(key, reused)
        saving = self.attempt.saving
        has_snapshot = saving.has_row if saving else first.attempt > 1
        if not self.persist(lambda: attempts.finish(self.db, endings, has_snapshot=has_snapshot)):
            return "result discarded: the run is no longer ours"
        return "run reused" if reused else "run done"

    def _reusable(self, first: Claim) -> list[Claim]:
        """Claim the runs like it that follow it, for as long as they have earlier results too."""
        waiting = companions.look(self.db, first, MOST_RUNS)
        keys = self._keys(waiting)
        known = attempts.known_keys(self.db, [key for key in keys if key]) if waiting else set()
        count = len(list(takewhile(known.__contains__, keys)))
        # A result from other hardware would not do, and then the run would have to be computed.
        if not count or first.sweep.controls.hardware:
            return []
        return companions.take(self.db, first, self.terms, count, waiting[count - 1])

    def _cohort(self, first: Claim) -> list[Claim]:
        given = first.run_input
        if not self.executor.may_share(given, self.plugin_keys):
            return []
        backlog = companions.backlog(self.db, first, MOST_RUNS)
        size = min(1 + backlog.companions, even_share(*backlog[1:], WORTHWHILE_RUNS))
        room = size > 1 and self.executor.room_for(given, self.should_stop, self.plugin_keys)
        if not room:
            return []
        size = min(size, room.most, int(self.cohort_seconds / room.price.real_seconds))
        return companions.take(self.db, first, self.terms, size - 1) if size >= room.fewest else []

    def _endings(self, first_key: bytes | None, first_record: StoredResult | None) -> list[Ending]:
        claims = self.attempt.claims
        keys = [first_key, *self._keys(claims[1:])]
        records = {0: first_record} if first_record else {}
        if self._looks_for_results and (wanted := [key for key in keys[1:] if key]):
            known = self.persist(lambda: attempts.known_keys(self.db, wanted))
            for place, key in enumerate(keys):
                if key in known and (record := self._earlier(key)):
                    records[place] = record
        reused = set(records)
        groups: dict[Hashable, dict[int, RunInput]] = {}
        for place, claim in enumerate(claims):
            if place not in reused:
                given = claim.run_input
                groups.setdefault(cohort_key(given), {})[place] = given
        for group in groups.values():
            done = self._computed(list(group.values()))
            records.update(zip(group, map(self.stored, done), strict=True))
        return [Ending(claim, records[k], keys[k], k in reused) for k, claim in enumerate(claims)]

    def _computed(self, runs: list[RunInput]) -> list[Done]:
        executor, how = self.executor, (self.should_stop, self.plugin_keys)
        if not self.attempt.claims[1:]:
            self.attempt.saving = self.saving()
            return [executor.execute(runs[0], *how, self.attempt.saving)]
        room = executor.room_for(runs[0], *how) if runs[1:] else None
        if room and room.fewest <= len(runs) <= room.most:
            return executor.execute_together(runs, *how)
        return [executor.execute(given, *how) for given in runs]

    @property
    def _looks_for_results(self) -> bool:
        return self.may_reuse and self.attempt.claims[0].sweep.controls.reuse

    def _keys(self, claims: Sequence[Claim]) -> list[bytes | None]:
        if not (self.may_reuse and claims):
            return [None] * len(claims)
        return result_keys(claims[0].run_input, [claim.factors for claim in claims], self.versions)

    def _earlier(self, key: bytes | None) -> StoredResult | None:
        if not (key and self._looks_for_results):
            return None
        hardware = self.attempt.claims[0].sweep.controls.hardware
        found: StoredResult | None = self.persist(
            lambda: attempts.find_record(self.db, key, hardware)
        )
        return found
