"""A run: its states, its result and where it ran."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from optsweep_core.domain.specs.factors import Factors
from optsweep_core.domain.specs.grid import Phase


class RunState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Outcome(StrEnum):
    CONVERGED = "converged"
    TRANSIENT = "transient"
    DIVERGED = "diverged"
    IMPROVING = "improving"
    STALLED = "stalled"


class StopReason(StrEnum):
    STEPS = "steps"
    NON_FINITE = "non_finite"
    TOLERANCE = "tolerance"
    PASSES = "passes"


class SecondsBasis(StrEnum):
    MEASURED = "measured"
    PROJECTED = "projected"


@dataclass(frozen=True)
class RunInput:
    """Everything that a result depends on, apart from the code. Its reuse key is made of this."""

    factors: Factors
    dataset_digest: str | None = None
    tolerance: float = 1e-6
    stop_at_tolerance: bool = False
    record: tuple[str, ...] = ()
    record_every: float | None = None


class Result(BaseModel):
    """What a done run found. A value that is undefined, or not finite, is stored as null."""

    model_config = ConfigDict(frozen=True)

    outcome: Outcome | None = None
    stop_reason: StopReason | None = None
    note: str | None = None
    steps_taken: int | None = None

    initial_loss: float | None = None
    final_loss: float | None = None
    optimal_loss: float | None = None
    baseline_loss: float | None = None
    relative_gap: float | None = None
    parameter_error: float | None = None
    oscillation: float | None = None
    mean_gradient_norm: float | None = None
    final_gradient_norm: float | None = None

    gradient_evaluations: int | None = None
    data_passes: float | None = None
    passes_to_tolerance: float | None = None
    state_bytes: int | None = None
    seconds: float | None = None
    seconds_to_tolerance: float | None = None
    seconds_basis: SecondsBasis | None = None

    measured_condition_number: float | None = None
    smoothness: float | None = None
    strong_convexity: float | None = None
    row_smoothness: float | None = None
    rank: int | None = None
    effective_lr: float | None = None
    effective_beta: float | None = None
    effective_batch_size: int | None = None
    effective_intercept: bool | None = None
    effective_engine: str | None = None
    stability_limit: float | None = None
    """The learning rate from which theory expects divergence."""
    predicted_stable: bool | None = None

    metrics: dict[str, float | None] = {}
    """The last value of each further metric."""


def null_unless_finite(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in values.items()
    }


class Status(BaseModel):
    id: int
    sweep_id: int
    state: RunState
    error: str | None
    reused: bool
    attempt: int
    hardware: str | None
    finished_at: datetime | None
    phase: Phase = Phase.FINAL
    entry: str | None = None
    study: int | None = None
    trial: int | None = None


class Run(Result, Factors, Status):
    """One point of a sweep, and once it is done, its result."""


class Trace(BaseModel):
    """A run from step 0 on. Each further metric has a list too, null where it was not taken."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, list[float | None]] = Field(init=False)

    step: list[int | float]
    """A point within an epoch has a fraction."""
    loss: list[float | None]
    gradient_norm: list[float | None]
    data_passes: list[float | None]
    relative_gap: list[float | None]
    seconds: list[float | None] | None = Field(None, exclude_if=lambda value: value is None)
    """A trace that release 0.1.0 stored has none."""

    @field_validator("step")
    @classmethod
    def _whole_steps(cls, steps: list[float]) -> list[int | float]:
        return [int(step) if step == int(step) else step for step in steps]


TRACE_POINTS = 2000
PLUGIN_ROLES = {"optimizer": "plugin", "model": "model_plugin"}
"""The keys under which a run's `versions` hold the digests of its plug-ins."""


class RunDetail(Run):
    account: str = ""
    """What happened, by which rule, and what theory expected."""
    trace: Trace | None
    """While the run is unfinished, what it has saved so far."""
    not_saved: str | None = None
    """Why an unfinished run's state cannot be saved. It then keeps its slot to its end."""
    worker: str | None
    threads: int | None
    versions: dict[str, str] | None
    task_id: str | None


class RunPage(BaseModel):
    items: list[Run]
    next: str | None
