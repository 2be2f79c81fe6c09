"""Worker processes beside the server, for when there is no broker. Dead ones are replaced."""

import json
import os
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optsweep_core.domain.errors import Invalid, UserError
from optsweep_worker.environment import EXIT_SECONDS, ONE_THREAD
from optsweep_worker.gpus import count_gpus
lazy from optsweep_core.settings import Settings


@dataclass
class Member:
    device: str
    process: subprocess.Popen[bytes]
    worker_id: str | None = None

    @classmethod
    def spawn(cls, device: str) -> Member:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "optsweep_worker.local_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=os.environ | ONE_THREAD,
            start_new_session=True,  # Ctrl-C reaches the parent alone, which stops us in order.
        )
        return cls(device, process)

    def send(self, message: Any) -> None:
        assert self.process.stdin
        with suppress(OSError, ValueError):
            self.process.stdin.write(json.dumps(message).encode() + b"\n")

    def await_ready(self) -> None:
        assert self.process.stdin
        assert self.process.stdout
        with self.process.stdout as output:
            reply = json.loads(output.readline() or "{}")
        if "id" not in reply:
            raise Invalid(reply.get("error", "A worker process ended while it started"))
        # A wake-up may be dropped, but a frozen worker must never block the one who sends it.
        os.set_blocking(self.process.stdin.fileno(), False)
        self.worker_id = reply["id"]

    def dismiss(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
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
        self._plugin_files = [str(file.resolve()) for file in plugin_files]
        self._orders: dict[str, Any] = {}
        self._sweep_id: int | None = None
        self._lock = threading.Lock()
        self._closed = False
        self.members = [Member.spawn("cpu") for _ in range(cpus)]

    def start(self, settings: Settings, *, gpus: bool) -> None:
        """Give the processes their orders, once the schema is ready, and wait for them."""
        self._orders = {
            "settings": settings.model_dump(mode="json"),
            "memory_bytes": settings.slot_memory(self._cpus),
            "plugin_files": self._plugin_files,
            "private_to": self.name,
        }
        if gpus:
            self.members += [Member.spawn(f"cuda:{index}") for index in range(count_gpus())]
        self._brief(self.members)

    def wake(self, sweep_id: int) -> None:
        self._sweep_id = sweep_id
        for member in self.members:
            if member.worker_id:
                member.send(sweep_id)

    def replace(self, member: Member) -> None:
        with self._lock:
            if self._closed:
                return
            member.dismiss()
            successor = Member.spawn(member.device)
            self.members[self.members.index(member)] = successor
        threading.Thread(target=self._induct, args=[successor], daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for member in self.members:
            member.dismiss()
        deadline = time.monotonic() + EXIT_SECONDS
        for member in self.members:
            try:
                member.process.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                member.process.kill()
                member.process.wait()

    def _brief(self, members: list[Member]) -> None:
        for member in members:
            member.send(self._orders | {"device": member.device})
        for member in members:
            member.await_ready()

    def _induct(self, member: Member) -> None:
        try:
            self._brief([member])
        except UserError as error:
            if not self._closed:
                print(json.dumps({"event": str(error), "level": "error"}), file=sys.stderr)
            return
        if self._sweep_id is not None:
            member.send(self._sweep_id)
