"""What the API says about sweeps, plans, summaries and workers."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from optsweep_core.domain.runs.records import RunState
from optsweep_core.domain.values import Scalar


class Counts(BaseModel):
    pending: int
    running: int
    done: int
    failed: int
    cancelled: int


class Sweep(BaseModel):
    id: int
    name: str
    owner: str
    state: RunState
    total: int
    counts: Counts
    sealed: bool = True
    """False while the sweep's search may still add runs, and so raise `total`."""
    imported: bool = False
    """Whether it came from a bundle. It is then never run, and its results are never reused."""
    reused: int
    varied: list[str]
    """The factors, and the options as `optimizer.NAME` or `model.NAME`, with several values."""
    blocked: str | None
    """What keeps its pending runs waiting, if anything does."""
    waits_for: Literal["worker", "slot", "disk"] | None = None
    """The kind of that: a worker that can serve them, a slot that others hold, or room."""
    revision: int
    """Rises whenever runs end, are retried or are added."""
    created_at: datetime
    finished_at: datetime | None
    spec: dict[str, Any]

    @property
    def search(self) -> str:
        """The kind of its search."""
        return str(self.spec.get("search", {}).get("kind", "grid"))

    @property
    def ended(self) -> bool:
        return self.finished_at is not None


class SweepFilter(BaseModel):
    """Which sweeps to list."""

    name: str | None = Field(None, description="A part of the sweep's name, in any case")
    owner: str | None = None
    state: RunState | None = None
    optimizer: str | None = Field(None, description="The name or label of one of its optimizers")
    dataset: str | None = Field(None, description="The name or id of a data set that it uses")


class SweepPage(BaseModel):
    items: list[Sweep]
    next: str | None
    total: int = 0
    """Of the sweeps that pass the filters, on all pages."""


class PlanWarning(BaseModel):
    code: str
    runs: int
    message: str
    where: list[dict[str, Scalar]] = []
    """Factor values of the runs concerned, cut short where there are many."""


class Plan(BaseModel):
    total: int
    """The runs, or for a search the most that it can make."""
    memory_bytes: int
    """What the largest run needs."""
    disk_bytes: int = 0
    """About what all its results will take in the database."""
    name: str = ""
    warnings: list[PlanWarning]


class SummaryInfo(BaseModel):
    name: str
    title: str
    description: str
    parameters: dict[str, list[str]]
    """Query parameters beyond `by`, `rule` and filters, each with its choices, default first."""


ColumnKind = Literal["factor", "text", "flag", "count", "number", "share", "seconds"]


class Column(BaseModel):
    """A column of a summary, as a reader is shown it."""

    name: str
    kind: ColumnKind
    """A share runs from 0 to 1. Seconds go with their row's `seconds_basis`."""
    interval: bool = False
    """Whether rows also have `NAME_low` and `NAME_high`, its 95% interval over seeds."""
    align: Literal["left", "right"] = "right"


class Summary(BaseModel):
    name: str
    by: list[str]
    rule: str
    tolerance: float
    filters: dict[str, list[Scalar]] = {}
    """The values that runs had to have."""
    complete: bool
    counts: Counts
    """Of the runs that pass the filters. Only the done ones are summarized."""
    columns: list[Column] = []
    rows: list[dict[str, Scalar]]
    verdict: str | None = None
    notes: list[str] = []


class Worker(BaseModel):
    """One slot: a process that executes one run at a time."""

    id: str
    host: str
    pid: int
    device: str
    hardware: str
    threads: int
    memory_bytes: int
    code_version: str
    versions: dict[str, str]
    plugins: list[str]
    private: bool
    """Whether it belongs to one `optsweep run`, and serves that sweep alone."""
    alive: bool
    started_at: datetime
    seen_at: datetime
    sweep_id: int | None
    run_id: int | None
    owner: str | None = None
    """Whose sweep it is working on."""


class ProblemDocument(BaseModel):
    """An RFC 9457 problem document."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str
    """The field, the cause and the fix, as one message."""
    cause: str | None = None
    field: str | None = None
    fix: str | None = None
    line: int | None = None
    """The line of the spec that is at fault, from 1."""
