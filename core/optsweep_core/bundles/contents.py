"""The files of a bundle. `docs/bundles.md` describes them for other programs."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from optsweep_core.domain.runs.records import Result
from optsweep_core.domain.service.datasets import Report
from optsweep_core.domain.specs.factors import Factors
from optsweep_core.domain.specs.grid import Phase

FORMAT, FORMAT_VERSION = "optsweep-bundle", 1
MANIFEST, RUNS, TRACES = "manifest.json", "runs.jsonl", "traces.npy"
# The three arrays of a sparse table, in the order of its stored form.
SPARSE_PARTS = {"data": "<f8", "indptr": "<i8", "indices": "<i4"}
MOST_COLUMNS, MOST_DATASETS = 1000, 500

Count = Annotated[int, Field(ge=0, lt=2**31)]
Size = Annotated[int, Field(ge=1, lt=2**62)]


def table_file(number: int, part: str | None = None) -> str:
    return f"datasets/{number}.{part}.npy" if part else f"datasets/{number}.npy"


class BundledDataset(BaseModel):
    references: Annotated[list[str], Field(min_length=1, max_length=2)]
    """What the spec and the runs call it."""
    name: str
    digest: str
    n_samples: Size
    n_features: Size
    n_entries: Count | None
    features: list[str]
    target: str
    class_names: list[str]
    report: Report


class Manifest(BaseModel):
    """It names no person and no host, so that a bundle can go to a blind review."""

    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    release: str
    created_at: AwareDatetime
    finished_at: AwareDatetime
    sealed: bool
    total: Size
    spec: dict[str, Any]
    plugins: list[dict[str, Any]]
    """Their descriptions, and never their code."""
    plugin_digests: dict[str, str]
    datasets: Annotated[list[BundledDataset], Field(max_length=MOST_DATASETS)]


class TraceShape(BaseModel):
    columns: Annotated[list[str], Field(max_length=MOST_COLUMNS)]
    points: Annotated[int, Field(ge=1, le=100_000)]


class BundledRun(Result, Factors):
    """One line of the runs. A done run's trace is the next so many numbers of the traces."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")

    state: Literal["done", "failed", "cancelled"]
    error: str | None
    reused: bool
    attempt: Count
    hardware: str | None
    finished_at: datetime | None
    phase: Phase
    entry: str | None
    study: Count | None
    trial: Count | None
    threads: Count | None
    versions: dict[str, str] | None
    trace: TraceShape | None
