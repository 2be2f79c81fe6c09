"""A slot claims, executes and finishes a run or a cohort at a time, under Celery or locally."""

import os
import socket
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import structlog

from optsweep_core.domain.errors import Conflict, UserError
from optsweep_core.domain.runs.scheduling import Offer
from optsweep_core.interrupts import Stopped
from optsweep_core.plugins.loading import installed_plugins
from optsweep_core.settings import Settings
from optsweep_core.storage import attempts, datasets, workers
from optsweep_core.storage.attempts import StoredResult
from optsweep_core.storage.claims import Claim
from optsweep_core.storage.database import Database
from optsweep_core.storage.faults import OUTAGE, details
from optsweep_core.training.cohorts.sharing import CannotShare
from optsweep_core.training.executor import DeviceLost, Executor
from optsweep_core.training.results import Done
from optsweep_core.version import code_version
from optsweep_migrations import schema
from optsweep_worker.recovery.children import slot_id
from optsweep_worker.slots.keeper import Attempt, Keeper
from optsweep_worker.slots.memory import MemoryWatch
from optsweep_worker.slots.picker import Picker
from optsweep_worker.slots.plugin_watch import PluginWatch
from optsweep_worker.slots.saving import Saving, SavingTerms
from optsweep_worker.slots.turn import Turn, cohort_seconds

log = structlog.get_logger()


class Slot:
    def __init__(
        self,
        settings: Settings,
        device: str,
        memory_bytes: int,
        *,
        family: str,
        on_unknown_schema: Callable[[], None] = lambda: None,
        plugin_files: Sequence[Path] = (),
        private_to: str | None = None,
    ) -> None:
        self._settings, self._private_to = settings, private_to
        self._on_unknown_schema = on_unknown_schema
        self._db = db = Database(settings, pre_ping=False)
        self._plugins = PluginWatch(enabled=bool(plugin_files or installed_plugins()))
        self._executor = executor = Executor(
            device,
            memory_bytes=memory_bytes,
            load_dataset=lambda digest: self._persist(lambda: datasets.load(db, digest)),
            plugin_files=plugin_files,
        )
        self.id = slot_id(family)
        self._never_reused = {one.plugin_key for one in executor.plugins if one.never_reused}
        self._offer = Offer(
            device=device,
            hardware=settings.hardware or executor.hardware,
            memory_bytes=executor.memory_bytes,
            code_version=code_version(),
            plugins=set(executor.plugin_versions),
        )
        self._picker = Picker(db, settings, self.id, self._offer)
        memory = MemoryWatch(memory_bytes)
        self._keeper = Keeper(db, settings, self._picker, memory)
        self._saving_terms = SavingTerms(
            db,
            settings,
            self._offer.hardware,
            self._persist,
            memory.spare_bytes,
            self._picker.owes_time,
        )
        self._claim_in_doubt = False
        self._persist(self._report)
        self._keeper.start(self._heartbeat)
        log.info("slot ready", worker_id=self.id, device=device, hardware=self._offer.hardware)

    @property
    def stopping(self) -> bool:
        return self._keeper.stopping_since is not None

    def stop(self) -> None:
        """Hand the current run back, saved if it is long, and take no more."""
        self._keeper.stop()

    def serve_only(self, sweep_id: int) -> None:
        self._picker.only_sweep = sweep_id

    def close(self) -> None:
        self._keeper.close()
        with suppress(*OUTAGE):
            workers.retire(self._db, self.id)
        self._db.close()

    def run_one(self, task_id: str | None = None) -> bool:
        """False if there was nothing that this slot could run."""
        if self.stopping or (self._private_to and self._picker.only_sweep is None):
            return False
        try:
            claim = self._persist(self._claim)
        except Stopped:
            return False
        if claim is None:
            return False

        self._keeper.attempt = attempt = Attempt([claim])
        try:
            log.info(self._turn(attempt, task_id).take(), **attempt.ids)
        except Stopped:
            self._claim_in_doubt = True
            with suppress(*OUTAGE):
                attempts.hand_back(self._db, attempt.claims)
                self._claim_in_doubt = False
            log.info("run gave way" if attempt.gave_way else "run stopped", **attempt.ids)
        except OUTAGE as error:
            # More runs may have been claimed than the lost reply could tell of.
            self._claim_in_doubt = True
            log.warning("database unavailable", error=details(error))
        except (Exception, SystemExit) as error:
            with suppress(Stopped):
                self._give_up(attempt, error)
            if isinstance(error, DeviceLost):
                self.stop()
        finally:
            self._keeper.attempt = None
            # The others get a whole slice, or the run would be back after each of their runs.
            self._picker.end_turn(self._settings.slice_seconds if attempt.gave_way else 0.0)
        return True

    def _claim(self) -> Claim | None:
        if self._claim_in_doubt:
            # An outage can lose the reply to a claim that was committed.
            attempts.hand_back_all(self._db, self.id)
        self._claim_in_doubt = True
        claim = self._picker.claim()
        self._claim_in_doubt = False
        return claim

    def _give_up(self, attempt: Attempt, error: BaseException) -> None:
        reason = (
            str(error) if isinstance(error, UserError | CannotShare) else traceback.format_exc()
        )
        if attempt.claims[1:]:
            self._persist(lambda: attempts.hand_back(self._db, attempt.claims))
            log.warning("cohort broken up: its runs will go alone", error=reason, **attempt.ids)
        else:
            self._persist(lambda: attempts.fail(self._db, attempt.claims[0], reason))
            log.warning("run failed", error=reason, **attempt.ids)

    def _turn(self, attempt: Attempt, task_id: str | None) -> Turn:
        (claim,), executor = attempt.claims, self._executor
        loaded = executor.plugin_versions
        used = {role: key for role, key in claim.plugin_keys.items() if key in loaded}
        # One command's private slots keep the code that its sweep began with.
        if used and not self._private_to and self._plugins.is_stale(claim):
            log.warning("plug-in changed: a new process will load it", worker_id=self.id)
            self.stop()
            raise Stopped
        versions = executor.versions | {"optsweep": self._offer.code_version}
        versions |= {role: loaded[key] for role, key in used.items()}
        may_reuse = self._never_reused.isdisjoint(used.values())
        files = None if may_reuse else self._plugins

        def stored(done: Done) -> StoredResult:
            # Seconds from two kinds of hardware compare with those of neither.
            labels = attempt.saving.hardware if attempt.saving else [self._offer.hardware]
            where = " + ".join(labels), self.id, executor.threads
            return StoredResult(done[0], *where, versions, task_id, done[1])

        return Turn(
            self._db,
            executor,
            attempt,
            self._picker.terms,
            self._persist,
            self._keeper.should_stop,
            list(used.values()),
            versions,
            may_reuse=may_reuse,
            cohort_seconds=cohort_seconds(self._settings, is_contested=self._picker.has_rivals),
            stored=stored,
            saving=lambda: Saving(self._saving_terms, claim, versions, files),
        )

    def _persist[T](self, call: Callable[[], T]) -> T:
        """Ride out an outage of the database, so that no computed result is thrown away."""
        pause, told = 0.02, None
        while True:
            try:
                return call()
            except OUTAGE as error:
                if self.stopping:
                    raise Stopped from error
                if details(error) != told:
                    told = details(error)
                    log.warning("database unavailable", error=told)
                time.sleep(pause)
                pause = min(2 * pause, 1.0)

    def _heartbeat(self) -> None:
        try:
            self._report()
        except Conflict as refusal:
            log.error("schema refused", error=str(refusal))
            self.stop()
            self._on_unknown_schema()

    def _report(self) -> None:
        schema.require_current(self._db)
        executor = self._executor
        worker = vars(self._offer) | {
            "id": self.id,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "threads": executor.threads,
            "versions": executor.versions,
            "plugins": [plugin.model_dump(mode="json") for plugin in executor.plugins],
            "private_to": self._private_to,
        }
        workers.report(self._db, worker, self._settings.lease_seconds)
