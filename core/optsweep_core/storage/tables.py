"""The schema. Factor and result columns follow from the domain's models."""

from typing import Any, get_args

from pydantic import BaseModel
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    literal_column,
    text,
)

from optsweep_core.domain.runs.records import Result, RunState
from optsweep_core.domain.specs.factors import Factors
from optsweep_core.domain.specs.grid import Phase

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)

# Only INTEGER counts up by itself in SQLite, where it has 64 bits.
Id = BigInteger().with_variant(Integer(), "sqlite")
SQL_TYPES: dict[Any, Any] = {bool: Boolean, int: BigInteger, float: Double}

# A sweep is hidden while its runs are inserted, and again while they are deleted.
ARRIVING, LISTED, LEAVING = "arriving", "listed", "leaving"
# A search adds runs to a sweep while it is open. A cancel suspends that, until a retry.
OPEN, SUSPENDED, SEALED = "open", "suspended", "sealed"
# Traces that were stored before they carried their columns' names have these.
FIRST_TRACE_COLUMNS = "step,loss,gradient_norm,data_passes,relative_gap"


def _columns(model: type[BaseModel]) -> list[Column[Any]]:
    kinds = {
        name: (get_args(field.annotation) or [field.annotation])[0]
        for name, field in model.model_fields.items()
    }
    return [Column(name, SQL_TYPES.get(kind, Text)) for name, kind in kinds.items()]


def _required(**types: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name, kind in types.items()]


def _counters(*names: str) -> list[Column[int]]:
    return [Column(name, Integer, nullable=False, server_default="0") for name in names]


def _partial(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


sweeps = Table(
    "sweeps",
    metadata,
    Column("id", Id, primary_key=True),
    *_required(owner=Text, visibility=Text, code_version=Text, total=Integer),
    *_counters("done", "failed", "cancelled", "reused", "revision"),
    *_required(created_at=Double, touched_at=Double),
    Column("finished_at", Double),
    Column("idempotency_key", Text),
    Column("admission", Text, nullable=False, server_default=SEALED),
    Column("imported", Boolean, nullable=False, server_default=text("false")),
    UniqueConstraint("owner", "idempotency_key"),
    _partial("ix_sweeps_active", "id", where="finished_at IS NULL"),
    _partial("ix_sweeps_hidden", "id", where=f"visibility <> '{LISTED}'"),
    sqlite_autoincrement=True,
)

# What only changes with new runs is kept apart from the counters, which every finish rewrites.
definitions = Table(
    "definitions",
    metadata,
    Column("sweep_id", Id, ForeignKey("sweeps.id"), primary_key=True),
    *_required(controls=JSON, varied=JSON, lanes=JSON, spec=JSON),
    # The first few values that each factor takes in the runs, so that no page need search them.
    Column("levels", JSON),
    # The descriptions of the plug-ins that the spec names, so that it parses with no worker alive.
    Column("plugins", JSON),
)

# Each optimizer and model of a sweep's runs, with its options as the same JSON text that they hold.
variants = Table(
    "variants",
    metadata,
    Column("sweep_id", Id, ForeignKey("sweeps.id"), primary_key=True),
    Column("factor", Text, primary_key=True),
    Column("position", Integer, primary_key=True),
    *_required(label=Text, name=Text, options=Text),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Id, primary_key=True),
    Column("sweep_id", Id, ForeignKey("sweeps.id"), nullable=False),
    *_required(ordinal=Integer, lane=Integer),
    # The runs of one problem have consecutive ordinals. This is the one after their last.
    *_counters("problem_end"),
    # Runs of a sweep that have the same number here have the same optimizer and settings.
    *_counters("method_number"),
    Column("state", Text, nullable=False, server_default=RunState.PENDING.value),
    # `attempt` only ever rises, which fences off stale finishes. `strikes` counts lost leases.
    *_counters("attempt", "strikes"),
    Column("worker_id", Text),
    Column("lease_until", Double),
    Column("deadline", Double),
    Column("claimed_at", Double),
    Column("finished_at", Double),
    Column("reused", Boolean, nullable=False, server_default=text("false")),
    Column("hardware", Text),
    Column("phase", Text, nullable=False, server_default=Phase.FINAL.value),
    Column("entry", Text),
    Column("study", Integer),
    Column("trial", Integer),
    *_columns(Factors),
    *_columns(Result),
    Column("result_key", LargeBinary),
    Column("error", Text),
    Index(None, "sweep_id", "id"),
    _partial("ix_runs_pending", "sweep_id", "lane", "ordinal", where="state = 'pending'"),
    _partial("ix_runs_running", "sweep_id", "ordinal", where="state = 'running'"),
    _partial("ix_runs_with_metrics", "sweep_id", where="metrics IS NOT NULL"),
    _partial("ix_runs_result_key", "result_key", where="result_key IS NOT NULL"),
    sqlite_autoincrement=True,
)

traces = Table(
    "traces",
    metadata,
    Column("run_id", Id, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    *_required(worker=Text, threads=Integer, versions=JSON),
    Column("task_id", Text),
    # A row of little-endian doubles for each point, and the names of those, between commas.
    *_required(points=LargeBinary),
    Column("column_names", Text, nullable=False, server_default=FIRST_TRACE_COLUMNS),
)

# What an unfinished run has saved: its trace so far, and its state or the reason that it has none.
snapshots = Table(
    "snapshots",
    metadata,
    Column("run_id", Id, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    Column("sweep_id", Id, nullable=False, index=True),
    *_required(column_names=Text, points=LargeBinary),
    Column("refusal", Text),
    Column("origin", Text),
    Column("content", LargeBinary),  # Last, so that SQLite reads the others without it.
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    *_required(host=Text, pid=Integer, device=Text, hardware=Text, threads=Integer),
    *_required(memory_bytes=BigInteger, code_version=Text, versions=JSON, plugins=JSON),
    *_required(started_at=Double, seen_at=Double, alive_until=Double),
    Column("private_to", Text),
    Column("only_sweep", Id),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Id, primary_key=True),
    *_required(name=Text, admin=Boolean, digest=Text, created_at=Double),
    Column("revoked_at", Double),
    UniqueConstraint("digest"),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("token_id", Id, ForeignKey("tokens.id"), nullable=False),
    *_required(expires_at=Double),
)

datasets = Table(
    "datasets",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text),  # Null, and so hidden, until the last chunk is in.
    *_required(digest=Text, touched_at=Double, document=JSON),
    UniqueConstraint("name"),
)

dataset_chunks = Table(
    "dataset_chunks",
    metadata,
    Column("dataset_id", Text, ForeignKey("datasets.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    *_required(content=LargeBinary),
)

dataset_uses = Table(
    "dataset_uses",
    metadata,
    Column("sweep_id", Id, ForeignKey("sweeps.id"), primary_key=True),
    Column("reference", Text, primary_key=True),
    Column("dataset_id", Text, ForeignKey("datasets.id"), nullable=False, index=True),
)


def in_state(state: RunState) -> ColumnElement[bool]:
    """Spelled out in the SQL, since a bound value would hide the partial indexes."""
    return runs.c.state == literal_column(f"'{state}'")


def running_in(sweep_id: int | ColumnElement[int]) -> ColumnElement[bool]:
    """The last term is always true. Without it, SQLite reads all the sweep's runs."""
    return (runs.c.sweep_id == sweep_id) & in_state(RunState.RUNNING) & (runs.c.ordinal >= 0)


IS_LISTED = sweeps.c.visibility == literal_column(f"'{LISTED}'")
IS_ACTIVE = IS_LISTED & sweeps.c.finished_at.is_(None)
