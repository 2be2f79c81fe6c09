"""Every `OPTSWEEP_*` setting of the server and the workers."""

from pathlib import Path

import psutil
from platformdirs import user_data_path
from pydantic import Field, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

from optsweep_core.domain.limits import Limits

CGROUP_MEMORY = Path("/sys/fs/cgroup/memory.max")
# The rest is left to the system, the server and the interpreters themselves.
USABLE_MEMORY = 0.75


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="OPTSWEEP_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Field(default_factory=lambda: user_data_path("optsweep", appauthor=False))
    database_url: str | None = Field(None, repr=False)
    broker_url: str | None = Field(None, repr=False)
    broker_password: str | None = Field(None, repr=False)
    lease_seconds: PositiveFloat = 30
    max_attempts: PositiveInt = 3
    max_run_seconds: PositiveFloat = 6 * 3600
    slot_memory_bytes: PositiveInt | None = None
    hardware: str | None = Field(None, max_length=200)
    log_level: str = Field("INFO", pattern="(?i)^(debug|info|warning|error)$")

    @property
    def database(self) -> str:
        return self.database_url or f"sqlite:///{self.data_dir.expanduser() / 'optsweep.db'}"

    def slot_memory(self, slots: int) -> int:
        """The bytes that one run may use, when this machine is shared by so many slots."""
        total = psutil.virtual_memory().total
        if CGROUP_MEMORY.exists() and (limit := CGROUP_MEMORY.read_text().strip()).isdigit():
            total = min(total, int(limit))
        return self.slot_memory_bytes or int(USABLE_MEMORY * total / max(slots, 1))
