"""A slot claims, executes and finishes one run at a time, under Celery or the local pool."""

import os
import socket
import time
import traceback
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

import structlog

from optsweep_core.domain.errors import Conflict, UserError
from optsweep_core.domain.runs.records import RunInput
from optsweep_core.domain.runs.scheduling import Offer, device_kind
from optsweep_core.interrupts import Stopped
from optsweep_core.plugins.loading import installed_plugins
from optsweep_core.settings import Settings
from optsweep_core.storage import attempts, datasets, workers
from optsweep_core.storage.attempts import StoredResult
from optsweep_core.storage.claims import Claim
from optsweep_core.storage.database import OUTAGE, Database
from optsweep_core.training.executor import DeviceLost, Executor
from optsweep_core.training.reuse import result_key
from optsweep_core.version import code_version
from optsweep_migrations import schema
from optsweep_worker.recovery.children import slot_id
from optsweep_worker.slots.keeper import Attempt, Keeper
from optsweep_worker.slots.picker import Picker
from optsweep_worker.slots.plugin_watch import PluginWatch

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
        # One command's private slots keep the code that its sweep began with.
        self._plugins = PluginWatch(
            enabled=not private_to and bool(plugin_files or installed_plugins())
        )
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
        # A GPU's runs also pass through the host's memory, which they do not share with others.
        host_bytes = memory_bytes if device_kind(device) == "cpu" else settings.slot_memory(1)
        self._keeper = Keeper(db, self.id, settings.lease_seconds, host_bytes)
        self._claim_in_doubt = False
        self._persist(self._report)
        self._keeper.start(self._heartbeat)
        log.info("slot ready", worker_id=self.id, device=device, hardware=self._offer.hardware)

    @property
    def stopping(self) -> bool:
        return self._keeper.stopping_since is not None

    def stop(self) -> None:
        """Hand the current run back at its next step, and take no more."""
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

        began = time.monotonic()
        self._keeper.attempt = attempt = Attempt(claim)
        ids = attempt.ids
        try:
            log.info(self._attempt(claim, task_id), **ids)
        except Stopped:
            with suppress(*OUTAGE):
                attempts.hand_back(self._db, claim)
            log.info("run stopped", **ids)
        except (Exception, SystemExit) as error:
            reason = str(error) if isinstance(error, UserError) else traceback.format_exc()
            with suppress(Stopped):
                self._persist(lambda: attempts.fail(self._db, claim, reason))
            log.warning("run failed", error=reason, **ids)
            if isinstance(error, DeviceLost):
                self.stop()
        finally:
            self._keeper.attempt = None
            self._picker.charge(claim, time.monotonic() - began)
        return True

    def _claim(self) -> Claim | None:
        if self._claim_in_doubt:
            # An outage can lose the reply to a claim that was committed.
            attempts.hand_back_all(self._db, self.id)
        self._claim_in_doubt = True
        claim = self._picker.claim()
        self._claim_in_doubt = False
        return claim

    def _attempt(self, claim: Claim, task_id: str | None) -> str:
        loaded = self._executor.plugin_versions
        used = {role: key for role, key in claim.plugin_keys.items() if key in loaded}
        if used and self._plugins.is_stale(claim):
            log.warning("plug-in changed: a new process will load it", worker_id=self.id)
            self.stop()
            raise Stopped
        db, executor, controls = self._db, self._executor, claim.sweep.controls
        versions = executor.versions | {"optsweep": self._offer.code_version}
        versions |= {role: loaded[key] for role, key in used.items()}
        in_doubt = not self._never_reused.isdisjoint(used.values())
        given = claim.run_input
        key = None if in_doubt else result_key(given, versions)

        earlier = None
        if key and controls.reuse:
            earlier = self._persist(lambda: attempts.find_record(db, key, controls.hardware))
        record = earlier or self._compute(given, used.values(), versions, task_id)
        reused = earlier is not None
        if not self._persist(lambda: attempts.finish(db, claim, record, key, reused=reused)):
            return "result discarded: the run is no longer ours"
        return "run reused" if reused else "run done"

    def _compute(
        self,
        given: RunInput,
        plugin_keys: Collection[str],
        versions: dict[str, str],
        task_id: str | None,
    ) -> StoredResult:
        result, trace = self._executor.execute(given, self._keeper.should_stop, plugin_keys)
        return StoredResult(
            result=result,
            hardware=self._offer.hardware,
            worker=self.id,
            threads=self._executor.threads,
            versions=versions,
            task_id=task_id,
            trace=trace,
        )

    def _persist[T](self, call: Callable[[], T]) -> T:
        """Ride out an outage of the database, so that no computed result is thrown away."""
        pause = 0.02
        while True:
            try:
                return call()
            except OUTAGE as error:
                if self.stopping:
                    raise Stopped from error
                log.warning("database unreachable", error=str(error).splitlines()[0])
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
