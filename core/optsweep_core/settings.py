"""Every `OPTSWEEP_*` setting of the server and the workers."""

from pathlib import Path

from platformdirs import user_data_path
from pydantic import Field, PositiveFloat, PositiveInt
from pydantic_settings import BaseSettings, SettingsConfigDict

from optsweep_core.domain.limits import Limits
from optsweep_core.machine import run_memory


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="OPTSWEEP_", env_ignore_empty=True, frozen=True)

    data_dir: Path = Field(default_factory=lambda: user_data_path("optsweep", appauthor=False))
    database_url: str | None = Field(None, repr=False)
    broker_url: str | None = Field(None, repr=False)
    broker_password: str | None = Field(None, repr=False)
    lease_seconds: PositiveFloat = 30
    max_attempts: PositiveInt = 3
    max_run_seconds: PositiveFloat = 6 * 3600
    checkpoint_seconds: PositiveFloat = 60
    slice_seconds: PositiveFloat = 10
    max_snapshot_bytes: int = Field(2**28, gt=0, le=2**29)
    slot_memory_bytes: PositiveInt | None = None
    hardware: str | None = Field(None, max_length=200)
    log_level: str = Field("INFO", pattern="(?i)^(debug|info|warning|error)$")

    @property
    def stop_seconds(self) -> float:
        """A slot is killed so long after it was asked to stop."""
        return min(max(2 * self.lease_seconds / 3, 6), 20)

    def slot_memory(self, slots: int) -> int:
        """The bytes that one run may use, when this machine is shared by so many slots."""
        return self.slot_memory_bytes or run_memory(slots)
