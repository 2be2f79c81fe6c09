"""Worker processes beside the server, for when there is no broker. Dead ones are replaced."""

import os
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import NamedTuple

lazy from structlog import get_logger

from optsweep_core.domain.errors import Invalid, UserError
from optsweep_worker.local.gpus import try_gpus
from optsweep_worker.slots.environment import ONE_THREAD
lazy from optsweep_core.settings import Settings


class Orders(NamedTuple):
    """The first message to a process. Each later one is the id of a sweep that has new work."""

    settings: Settings
    memory_bytes: int
    plugin_files: list[Path]
    private_to: str | None
    device: str = "cpu"


class Member:
    """One process. `multiprocessing.Process` would run the caller's script again inside it."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.worker_id: str | None = None
        its_inbox, self._outbox = Pipe(duplex=False)
        self._inbox, its_outbox = Pipe(duplex=False)
        with its_inbox, its_outbox:
            ends = its_inbox.fileno(), its_outbox.fileno()
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "optsweep_worker.local.process", *map(str, ends)],
                stdin=subprocess.DEVNULL,
                stdout=2,  # Whatever a plug-in prints goes to the log.
                pass_fds=ends,
                env=os.environ | ONE_THREAD,
                start_new_session=True,  # Ctrl-C reaches the parent alone, which stops us in order.
            )

    def send(self, message: Orders | int) -> None:
        """A process that has died, or been dismissed, misses the message."""
        with suppress(OSError):
            self._outbox.send(message)

    def await_ready(self) -> None:
        with self._inbox:
            try:
                reply = self._inbox.recv()
            except EOFError:
                raise Invalid("A worker process ended while it started") from None
        if isinstance(reply, UserError):
            raise reply
        # A wake-up may be dropped, but a frozen worker must never block the one who sends it.
        os.set_blocking(self._outbox.fileno(), False)
        self.worker_id = reply

    def dismiss(self) -> None:
        self._outbox.close()
        if self.worker_id is None:
            self.process.kill()


class LocalPool:
    """Making a pool spawns its processes, which start while the caller does other things.

    This module imports little for the same reason. A `private` pool serves one sweep alone.
    """

    def __init__(
        self, cpus: int, *, private: bool = False, plugin_files: Sequence[Path] = ()
    ) -> None:
        self.name = secrets.token_hex(8) if private else None
        self._cpus = cpus
        self._plugin_files = [file.resolve() for file in plugin_files]
        self._sweep_id: int | None = None
        self._lock = threading.Lock()
        self._closed = False
        self._orders: Orders | None = None
        self.members = [Member("cpu") for _ in range(cpus)]

    def start(self, settings: Settings, *, gpus: bool) -> None:
        """Give the processes their orders, once the schema is ready, and wait for them."""
        memory_bytes = settings.slot_memory(self._cpus)
        self._orders = Orders(settings, memory_bytes, self._plugin_files, self.name)
        self._start_members(self.members)
        for index, reason in enumerate(try_gpus() if gpus else ()):
            self._add_gpu(f"cuda:{index}", reason)

    def wake(self, sweep_id: int) -> None:
        self._sweep_id = sweep_id
        for member in self.members:
            if member.worker_id:
                member.send(sweep_id)

    def wake_again(self) -> None:
        """For new runs of any sweep. A private pool keeps to the one that it has."""
        if self._sweep_id:
            self.wake(self._sweep_id)

    def replace(self, member: Member) -> None:
        with self._lock:
            if self._closed:
                return
            member.dismiss()
            successor = Member(member.device)
            self.members[self.members.index(member)] = successor
        threading.Thread(target=self._start_successor, args=[successor], daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for member in self.members:
            member.dismiss()
        deadline = time.monotonic() + (self._orders.settings.stop_seconds if self._orders else 0)
        for member in self.members:
            try:
                member.process.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                member.process.kill()
                member.process.wait()

    def _add_gpu(self, device: str, reason: str | None) -> None:
        """`reason` is why its trial failed, if it did."""
        if reason is None:
            self.members.append(member := Member(device))
            try:
                self._start_members([member])
                return
            except UserError as error:
                self.members.pop().dismiss()
                reason = str(error)
        get_logger().error("GPU left out", device=device, reason=reason)

    def _start_members(self, members: list[Member]) -> None:
        assert self._orders is not None
        for member in members:
            orders = self._orders._replace(device=member.device)
            if member.device != "cpu":  # Its runs only pass through the host's memory.
                orders = orders._replace(memory_bytes=orders.settings.slot_memory(1))
            member.send(orders)
        for member in members:
            member.await_ready()

    def _start_successor(self, member: Member) -> None:
        try:
            self._start_members([member])
        except (UserError, OSError) as error:
            if not self._closed:
                get_logger().error(str(error))
            return
        if self._sweep_id is not None:
            member.send(self._sweep_id)
